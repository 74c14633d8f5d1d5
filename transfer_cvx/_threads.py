"""Running our own threads in place of BLAS's, which scale poorly on tall, thin blocks."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

# More threads than this only queue for the interpreter lock.
MAX_THREADS = 8
_borrowing = Lock()


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (so that SciPy's own BLAS is among those found)

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def borrow_blas_threads(wanted: int) -> Iterator[int]:
    """Hold BLAS to one thread, and give the number that the caller may run instead.

    That is never more than BLAS was allowed, so a user's thread limit is kept. The setting is
    process-wide, so one caller borrows at a time and the others get a single thread.
    """
    if wanted <= 1 or not _borrowing.acquire(blocking=False):
        yield 1
        return
    try:
        # The most of any library, since SCS brings a BLAS that is built for one thread.
        allowed = max((library.num_threads for library in _blas().lib_controllers), default=1)
        with _blas().limit(limits=1) if allowed > 1 else nullcontext():
            yield min(wanted, allowed, MAX_THREADS)
    finally:
        _borrowing.release()


def blas_threads_for(size: int) -> AbstractContextManager[int]:
    """One BLAS thread for square matrices of middling size; smaller ones never get more.

    NumPy and SciPy each bring a pool of spinning threads. A fit alternates between the two
    libraries, and at these sizes the pools' contention costs up to a hundred times the work.
    """
    return borrow_blas_threads(2 if 16 <= size <= 1000 else 1)
