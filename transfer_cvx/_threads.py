"""Running our own threads in place of BLAS's, which scale poorly on tall, thin blocks."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import LibController, ThreadpoolController

# More threads than this only queue for the interpreter lock.
MAX_THREADS = 8
_borrowing = Lock()


@cache
def _blas() -> list[LibController]:
    import scipy.linalg  # noqa: F401  (so that SciPy's own BLAS is among those found)

    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def borrow_blas_threads(wanted: int) -> Iterator[int]:
    """Hold BLAS to one thread, and give the number that the caller may run instead.

    That is never more than BLAS was allowed, so a user's thread limit is kept. The setting is
    process-wide, so one caller borrows at a time and the others get a single thread.
    """
    libraries = _blas() if wanted > 1 else []
    if not libraries or not _borrowing.acquire(blocking=False):
        yield 1
        return
    before = [library.get_num_threads() for library in libraries]
    try:
        for library in libraries:  # ThreadpoolController.limit takes as long as a small fit
            library.set_num_threads(1)
        # The most of any library, since SCS brings a BLAS that is built for one thread.
        yield min(wanted, max(before), MAX_THREADS)
    finally:
        for library, threads in zip(libraries, before, strict=True):
            library.set_num_threads(threads)
        _borrowing.release()


def blas_threads_for(size: int) -> AbstractContextManager[int]:
    """One BLAS thread for square matrices of middling size; smaller ones never get more.

    NumPy and SciPy each bring a pool of spinning threads. A fit alternates between the two
    libraries, and at these sizes the pools' contention costs up to a hundred times the work.
    """
    return borrow_blas_threads(2 if 16 <= size <= 1000 else 1)
