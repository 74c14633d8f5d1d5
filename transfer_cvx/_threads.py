"""Running our own threads in place of BLAS's, which scale poorly on tall, thin blocks."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from threading import Lock, local

from threadpoolctl import ThreadpoolController

# More threads than this only queue for the interpreter lock.
MAX_THREADS = 8
_borrowing, _lent = Lock(), local()


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (so that SciPy's own BLAS is among those found)

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def borrow_blas_threads(wanted: int) -> Iterator[int]:
    """Hold BLAS to one thread, and give the number that the caller may run instead.

    That is never more than BLAS was allowed, so a user's thread limit is kept. The setting is
    process-wide, so one thread borrows at a time, as often as it likes, and the others get 1.
    """
    if wanted > 1 and (allowed := getattr(_lent, "allowed", 0)):
        yield min(wanted, allowed, MAX_THREADS)
        return
    if wanted <= 1 or not _borrowing.acquire(blocking=False):
        yield 1
        return
    try:
        # The most of any library, since SCS brings a BLAS that is built for one thread.
        allowed = max((library.num_threads for library in _blas().lib_controllers), default=1)
        with _blas().limit(limits=1) if allowed > 1 else nullcontext():
            _lent.allowed = allowed
            yield min(wanted, allowed, MAX_THREADS)
    finally:
        _lent.allowed = 0
        _borrowing.release()


def blas_threads_for(size: int, rows: int = 0) -> AbstractContextManager[int]:
    """One BLAS thread for matrices of `size` columns, unless too small ever to get more, or huge.

    NumPy and SciPy each bring a pool of spinning threads. A fit alternates between the two
    libraries, and at these sizes the pools' contention costs up to a hundred times the work.
    """
    return borrow_blas_threads(2 if size <= 1000 and (size >= 16 or rows * size > 8192) else 1)
