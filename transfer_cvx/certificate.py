"""What the certificate of every kind of fit holds, and how it is put in words."""

import textwrap
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from typing import Any

RULES = {
    "weak": "Algorithm 1 of Hanneke and Kpotufe",
    "strong": "Algorithm 2 of Hanneke and Kpotufe",
    "auto": "auto (this library's rule, on Hanneke and Kpotufe's confidence sets)",
}
NO_TARGET_ROWS = (
    "Guarantee: only that the answer is good for the source. It is good for the target as far as "
    "good source fits are, which no data here can check."
)


@dataclass(frozen=True, kw_only=True)
class BaseCertificate(ABC):
    """Why a model is what it is. `str()` says it in words and `to_dict()` gives plain data.

    Attributes
    ----------
    method, calibration : str
    tau : float
    target_rows : int
    risk_bound : float or None
        A bound on the excess risk, with confidence `1 - tau`; None if there is none.
    guarantee : str
        All that is guaranteed, with its assumptions.
    """

    method: str
    calibration: str
    tau: float
    target_rows: int
    risk_bound: float | None
    guarantee: str

    @abstractmethod
    def findings(self) -> list[str]:
        """The sentences that come before the rule and the guarantee."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def sentences(self) -> list[str]:
        return [*self.findings(), f"Rule: {RULES[self.method]}.", self.guarantee]

    def __str__(self) -> str:
        lines = self.sentences()
        return "\n".join(textwrap.fill(line, 100, subsequent_indent="  ") for line in lines)
