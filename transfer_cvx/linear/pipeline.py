"""From domains to a certified fit, in one direction:

    Domains -> Quadratic of each -> Posterior -> confidence sets -> Fit

The last three steps are in `rules`. A likelihood takes the same steps on its working rows,
in `glm`. The commands call this too, so it does not import scikit-learn.
"""

from dataclasses import replace

from transfer_cvx._threads import blas_threads_for
from transfer_cvx.data.domains import Domains
from transfer_cvx.data.family import family_named
from transfer_cvx.data.moments import require_rows, summarise
from transfer_cvx.linear import glm, narrow
from transfer_cvx.linear.fit import Fit
from transfer_cvx.linear.frame import Frame
from transfer_cvx.linear.log_advice import calls_for_log
from transfer_cvx.linear.log_scale import LogScale
from transfer_cvx.linear.noise import judged
from transfer_cvx.linear.quadratic import Quadratic
from transfer_cvx.linear.route import choose_route
from transfer_cvx.linear.rules import default_rule, paper_rule, without_sets
from transfer_cvx.linear.settings import Settings
from transfer_cvx.linear.sources import Sources


def fit(domains: Domains, settings: Settings, sources: Sources | None = None) -> Fit:
    """Fit the target, by the route that suits these domains and the method in `settings`.

    `sources` are those of `domains`, if they have been reduced already.
    """
    domains.check_family(settings.family)
    if domains.models and (settings.method != "auto" or domains.target is None):
        raise ValueError(
            'A source model has no confidence set; use method="auto", with target rows.'
        )
    if family := family_named(settings.family):
        return glm.fit(domains, settings, family)
    result = _least_squares(domains, settings, sources)
    if settings.log_y:
        with blas_threads_for(domains.n_features):
            return replace(result, log_scale=LogScale.of(result, domains))
    if domains.target_rows and calls_for_log(result.coef, domains.target_rows):
        return replace(result, suggests_log=True)
    return result


def _least_squares(domains: Domains, settings: Settings, sources: Sources | None) -> Fit:
    route, intercept = choose_route(domains, settings), bool(settings.fit_intercept)
    if not route.forms_sets:
        return without_sets(domains, settings, route)
    # Once woken, even by the target's few rows, BLAS's threads would spin through the long pass.
    with blas_threads_for(domains.n_features, domains.target.count if domains.target else 0):
        own = summarise([domains.target])[0] if domains.target else None
        if sources is None and domains.sources:
            sources = Sources.of(domains, settings)
        if sources:
            frame = sources.frame(own, intercept)
        else:
            frame = Frame.around(require_rows(own), None, intercept)
        if domains.models:
            frame = narrow.with_models(frame, list(domains.models.values()), domains.target_rows)
        helped = sources or domains.models or route.wide_share
        by_default_rule = settings.method == "auto" and own and helped
        source, centred = None, False
        if sources and by_default_rule:
            source = judged(sources.quadratic(frame), frame)
        elif sources:
            pooled, centred = sources.pooled(frame)
            source = judged(pooled, frame)
        lender = source if settings.calibration == "auto" else None
        target = judged(Quadratic.of(own, frame), frame, domains.target_rows, lender)
        if by_default_rule:
            return default_rule(domains, settings, route, frame, target, source, sources)
        return paper_rule(domains, settings, route, frame, target, source, centred)
