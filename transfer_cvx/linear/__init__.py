"""Transfer over linear predictors: from each domain's rows to a certified fit."""
