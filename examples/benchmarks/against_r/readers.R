# One method for each class of fit. Each gives a list of these parts, and leaves out those that its class lacks:
#   coefficients, covariance   named "output:term" where there are several outputs
#   outputs                    the prefixes of the linear predictors whose effects are wanted
#   design, inputs             the model matrix as a function of a frame, and the variables that it reads
#   counts                     how much each row counts in an average
#   by_steps                   whether a whole number's effect is that of one more, as in nnstat's curves
#   offset, link               with which predicted_means() gives predictions
#   predictions                or else R's own, of the frame `rows`: estimates, and perhaps errors
#   log_likelihood, dispersion, parameters (the family's), variances (of random terms)
#   tests                      the roots of chi-squares

read_model <- function(fit, rows) UseMethod("read_model")

linear_model <- function(fit, model_terms = terms(fit), coefficients = coef(fit), covariance = vcov(fit),
                         has_likelihood = !inherits(fit, "mlm")) {
  right_side <- delete.response(model_terms)
  model_frame <- function(frame) {
    # A step beyond the boundary knots draws a warning from bs().
    suppressWarnings(model.frame(right_side, frame, na.action = na.pass, xlev = factor_levels))
  }
  factor_levels <- .getXlevels(right_side, model.frame(right_side, d))
  list(
    coefficients = coefficients,
    covariance = as.matrix(covariance),
    outputs = "",
    design = function(frame) model.matrix(right_side, model_frame(frame)),
    offset = function(frame) model.offset(model_frame(frame)),
    inputs = all.vars(reformulate(c("1", labels(right_side)))),
    log_likelihood = if (has_likelihood) as.numeric(logLik(fit))
  )
}

read_model.lm <- function(fit, rows) {
  modifyList(linear_model(fit), list(link = make.link("identity"), dispersion = sigma(fit)^2))
}

read_model.mlm <- function(fit, rows) {
  covariance <- vcov(fit)
  model <- linear_model(fit, coefficients = setNames(c(coef(fit)), rownames(covariance)))
  model$outputs <- paste0(colnames(coef(fit)), ":")
  model$dispersion <- sigma(fit)^2
  model$log_likelihood <- gaussian_log_likelihood(residuals(fit))
  model$predictions <- list(estimates = predict(fit, rows))
  model
}

read_model.glm <- function(fit, rows) {
  model <- linear_model(fit)
  model$link <- family(fit)
  model$dispersion <- summary(fit)$dispersion
  if (grepl("binomial", family(fit)$family)) {
    model$counts <- weights(fit)
  }
  if (is.na(model$log_likelihood)) {
    model$log_likelihood <- NULL
  }
  model
}

survey_model <- function(fit) {
  design <- fit$survey.design
  c(linear_model(fit, has_likelihood = FALSE), list(counts = weights(design), frame = design$variables))
}

read_model.svyglm <- function(fit, rows) c(survey_model(fit), list(link = family(fit)))

read_model.svycoxph <- function(fit, rows) c(survey_model(fit), list(predictions = list()))

read_model.pooled <- function(fit, rows) {
  table <- fit$table
  model <- linear_model(fit$first, coefficients = setNames(table$estimate, table$term), covariance = diag(table$t))
  dimnames(model$covariance) <- list(table$term, table$term)
  model$parameters <- setNames(c(table$df, table$fmi), paste0(rep(c("df:", "fmi:"), each = nrow(table)), table$term))
  model$predictions <- list()
  modifyList(model, list(log_likelihood = NULL))
}

read_model.negbin <- function(fit, rows) {
  modifyList(NextMethod(), list(parameters = c(alpha = 1 / fit$theta)))
}

read_model.multinom <- function(fit, rows) {
  covariance <- vcov(fit)
  model <- linear_model(fit, coefficients = setNames(c(t(coef(fit))), rownames(covariance)))
  model$outputs <- paste0(rownames(coef(fit)), ":")
  model$counts <- c(fit$weights)
  model$predictions <- list(estimates = predict(fit, rows, type = "probs"))
  model
}

read_model.clm <- function(fit, rows) {
  model <- linear_model(fit)
  model$counts <- model.weights(fit$model)
  # Without the response, predict() gives the chance of every grade.
  chances <- predict(fit, rows[model$inputs], se.fit = TRUE)
  model$predictions <- list(estimates = chances$fit, errors = chances$se.fit)
  model
}

read_model.zeroinfl <- function(fit, rows) {
  labels <- sub("^zero_", "inflate:", sub("^count_", "", names(coef(fit))))
  covariance <- vcov(fit)
  dimnames(covariance) <- list(labels, labels)
  model <- linear_model(fit, coefficients = setNames(coef(fit), labels), covariance = covariance)
  model$parameters <- if (fit$dist == "negbin") c(alpha = 1 / fit$theta)
  model$predictions <- list(estimates = predict(fit, rows))
  model
}

read_model.glmmTMB <- function(fit, rows) {
  # vcov() takes one coarse difference of the gradient, which is far off for an input in large units.
  places <- seq_along(fixef(fit)$cond)
  covariance <- solve(jacobian(function(at) c(fit$obj$gr(at)), fit$fit$par))[places, places]
  dimnames(covariance) <- rep(list(names(fixef(fit)$cond)), 2)
  model <- linear_model(fit, coefficients = fixef(fit)$cond, covariance = covariance)
  model$link <- family(fit)
  model$parameters <- switch(family(fit)$family,
    beta = if (length(fixef(fit)$disp) == 1) c(precision = sigma(fit)),
    t = c(df = unname(family_params(fit)), sigma = sigma(fit)),
    tweedie = c(power = unname(family_params(fit)), dispersion = sigma(fit))
  )
  model
}

read_model.coxph <- function(fit, rows) {
  model <- linear_model(fit)
  model$log_likelihood <- NULL # a partial likelihood is not comparable with a full one
  strata <- untangle.specials(terms(fit), "strata")$vars
  model$inputs <- setdiff(model$inputs, all.vars(reformulate(c("1", strata))))
  times <- fit$y[, ncol(fit$y) - 1]
  events <- fit$y[, ncol(fit$y)] == 1
  curves <- summary(survfit(fit, rows), times = median(times[events]))
  model$predictions <- list(estimates = curves$surv, errors = curves$std.err)
  model
}

# Competing risks. Every cause has the same terms, and the predictions are the causes' cumulative incidence.
read_model.coxphms <- function(fit, rows) {
  causes <- fit$states[-1]
  labels <- paste0(rep(causes, each = nrow(fit$cmap)), ":", rownames(fit$cmap))
  covariance <- structure(vcov(fit), dimnames = list(labels, labels))
  model <- linear_model(fit, coefficients = setNames(coef(fit), labels), covariance = covariance)
  model$log_likelihood <- NULL
  model$outputs <- paste0(causes, ":")
  curves <- summary(survfit(fit, rows), times = median(fit$y[fit$y[, 2] > 0, 1]))
  model$predictions <- list(estimates = curves$pstate[1, , -1])
  model
}

# Made by incidence_of() in conventions.R.
read_model.cuminc <- function(fit, rows) {
  found <- timepoints(fit, attr(fit, "time"))
  by_row <- function(values) rep(values, each = nrow(rows))
  list(covariance = matrix(0, 0, 0), predictions = list(estimates = by_row(found$est), errors = by_row(sqrt(found$var))))
}

read_model.lmerMod <- function(fit, rows) {
  model <- linear_model(fit, coefficients = fixef(fit))
  model$dispersion <- sigma(fit)^2
  model$variances <- sapply(VarCorr(fit), function(covariance) covariance[1, 1])
  model$predictions <- list(estimates = predict(fit, rows))
  # nnstat's is the marginal likelihood at REML's relative covariances.
  parts <- getME(fit, "devcomp")$cmp
  model$log_likelihood <- -(parts[["ldL2"]] + nobs(fit) * (1 + log(2 * pi * parts[["pwrss"]] / nobs(fit)))) / 2
  model
}

read_model.gam <- function(fit, rows) {
  list(
    coefficients = coef(fit),
    covariance = vcov(fit, unconditional = TRUE),
    outputs = "",
    design = function(frame) predict(fit, frame, type = "lpmatrix"),
    offset = function(frame) NULL,
    inputs = all.vars(fit$pred.formula),
    by_steps = TRUE,
    link = family(fit),
    dispersion = fit$sig2
  )
}
