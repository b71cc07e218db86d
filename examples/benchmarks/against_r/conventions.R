# What the analyses' R expressions may call: fitters that converge further than R's defaults, and nnstat's conventions.

glm <- function(...) {
  call <- match.call(stats::glm)
  call[[1]] <- quote(stats::glm)
  call$control <- glm.control(epsilon = 1e-14, maxit = 200)
  fit <- eval.parent(call)
  # glm() takes its covariance from the weights of the step before the last.
  call$start <- coef(fit)
  eval.parent(call)
}

options(survey.lonely.psu = "adjust")

svyglm <- function(formula, design, family = gaussian) {
  settings <- list(formula, design, family = family, control = glm.control(epsilon = 1e-14, maxit = 200))
  do.call(survey::svyglm, c(settings, list(start = coef(do.call(survey::svyglm, settings)))))
}

# mice's table for the fits to each copy in `d`.
pooled <- function(fitter) {
  fits <- lapply(split(d, d$copy), fitter)
  structure(list(first = fits[[1]], table = mice::pool(fits)$pooled), class = "pooled")
}

glm.nb <- function(...) MASS::glm.nb(..., control = glm.control(epsilon = 1e-12, maxit = 200))

multinom <- function(...) {
  call <- match.call(nnet::multinom)
  call[[1]] <- quote(nnet::multinom)
  eval.parent(as.call(modifyList(as.list(call), list(reltol = 1e-16, maxit = 5000, Hess = TRUE, trace = FALSE))))
}

zeroinfl <- function(formula, data, ...) {
  rough <- pscl::zeroinfl(formula, data, ...)
  scales <- c(sqrt(diag(vcov(rough))), rough$SE.logtheta)
  start <- c(rough$coefficients, list(theta = rough$theta))
  control <- zeroinfl.control(start = start, reltol = 1e-16, parscale = scales, ndeps = 1e-4 * pmin(scales, 1))
  pscl::zeroinfl(formula, data, ..., control = control)
}

lmer <- function(...) {
  lme4::lmer(..., control = lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10), check.conv.singular = "ignore"))
}

# The inverse of the observed information of a negative binomial fit, with theta among the parameters.
negbin_covariance <- function(fit) {
  inputs <- model.matrix(fit)
  counts <- fit$y
  means <- fitted(fit)
  theta <- fit$theta
  by_predictor <- theta * means * (counts + theta) / (means + theta)^2
  by_both <- colSums(inputs * means * (means - counts) / (means + theta)^2)
  by_theta <- sum(
    trigamma(theta) - trigamma(counts + theta) - 1 / theta + 2 / (means + theta) - (counts + theta) / (means + theta)^2
  )
  solve(crossprod(inputs, inputs * by_predictor) - tcrossprod(by_both) / by_theta)
}

# A GLM's sandwich with the observed information for its bread, as in statsmodels. sandwich() has the expected.
observed_sandwich <- function(fit) {
  inputs <- model.matrix(fit)
  law <- family(fit)
  row_scores <- function(predictor) {
    means <- law$linkinv(predictor)
    weights(fit) * (fit$y - means) * law$mu.eta(predictor) / law$variance(means)
  }
  information <- -grad(function(shift) row_scores(fit$linear.predictors + shift), rep(0, nobs(fit)))
  bread <- solve(crossprod(inputs, inputs * information))
  bread %*% crossprod(inputs * row_scores(fit$linear.predictors)) %*% bread
}

# White's covariance of several responses, with each squared residual plus its leverage times the dispersion.
# That is the noise that the default's effects allow for. Only the blocks within a response are filled.
leveraged_white <- function(fit) {
  inputs <- model.matrix(fit)
  influence <- inputs %*% solve(crossprod(inputs))
  noise <- residuals(fit)^2 + outer(hatvalues(fit), sigma(fit)^2)
  blocks <- lapply(asplit(noise, 2), function(squares) crossprod(influence, influence * c(squares)))
  structure(as.matrix(Matrix::bdiag(blocks)), dimnames = dimnames(vcov(fit)))
}

# At the mean square of the residuals. Several responses are independent, each with a variance of its own.
gaussian_log_likelihood <- function(residuals) {
  -NROW(residuals) / 2 * sum(1 + log(2 * pi * colMeans(as.matrix(residuals)^2)))
}

# These two are at Pearson's dispersion, as in statsmodels. logLik() takes the deviance over the rows.
gamma_log_likelihood <- function(fit) {
  shape <- 1 / summary(fit)$dispersion
  sum(dgamma(fit$y, shape, shape / fitted(fit), log = TRUE))
}

inverse_gaussian_log_likelihood <- function(fit) {
  sum(dinvgauss(fit$y, fitted(fit), dispersion = summary(fit)$dispersion, log = TRUE))
}

# The GLM at the power that glmmTMB estimated, whose errors rest on Pearson's dispersion.
tweedie_glm <- function(fit) {
  power <- unname(family_params(fit))
  glm(formula(fit), statmod::tweedie(power, 0), d)
}

# cuminc() without groups, with the time at which it is read.
incidence_of <- function(time, end, censored) {
  structure(cuminc(time, end, cencode = censored), time = median(time[end != censored]))
}

zph_roots <- function(fit) {
  table <- cox.zph(fit)$table
  setNames(sqrt(table[, "chisq"]), sub("GLOBAL", "(all inputs)", rownames(table)))
}
