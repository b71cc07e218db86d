# Fit each requested analysis, and write its figures. Usage: Rscript run.R requests.json figures.json

PACKAGES <- c(
  "MASS", "nnet", "ordinal", "pscl", "survival", "lme4", "mgcv", "glmmTMB", "sandwich", "statmod", "numDeriv",
  "survey", "cmprsk"
)
# An analysis whose package is absent fails by itself, so that the others can be run without it.
installed <- function(packages) intersect(packages, .packages(all.available = TRUE))
for (package in installed(c("splines", PACKAGES))) {
  suppressMessages(suppressWarnings(library(package, character.only = TRUE)))
}
source("readers.R")
source("effects.R")
source("conventions.R")

read_frame <- function(request) {
  frame <- read.csv(request$path, na.strings = "", check.names = FALSE)
  for (column in names(request$levels)) {
    frame[[column]] <- factor(frame[[column]], unlist(request$levels[[column]]))
  }
  frame
}

# Refits and sandwiches look for a model's data in the global environment, so `d` and `fit` live there.
evaluate <- function(code) eval(str2expression(code), globalenv())

fitted_model <- function(request, rows) {
  fit <<- evaluate(request$fit)
  model <- read_model(fit, rows)
  for (part in names(request$conventions)) {
    model[[part]] <- evaluate(request$conventions[[part]])
  }
  estimated <- names(model$coefficients)
  model$covariance <- model$covariance[estimated, estimated, drop = FALSE]
  if (is.null(model$frame)) {
    model$frame <- d[setdiff(seq_len(nrow(d)), na.action(fit)), ]
  }
  model
}

effect_figures <- function(model) {
  effects <- average_effects(model)
  list("effects" = effects$estimates, "errors of effects" = effects$errors)
}

all_figures <- function(model, rows) {
  predictions <- if (is.null(model$predictions)) predicted_means(model, rows) else model$predictions
  others <- list(
    "coefficients" = model$coefficients,
    "errors" = sqrt(diag(model$covariance)),
    "predictions" = by_place(predictions$estimates),
    "errors of predictions" = by_place(predictions$errors),
    "log-likelihood" = c(llf = model$log_likelihood),
    "dispersion" = by_place(model$dispersion),
    "parameters" = model$parameters,
    "variances" = model$variances,
    "tests" = model$tests
  )
  c(effect_figures(model), others)
}

as_objects <- function(figures) {
  stopifnot(all(is.finite(unlist(figures))))
  lapply(Filter(length, figures), as.list)
}

answer <- function(request) {
  d <<- read_frame(request)
  rows <- d[unlist(request$rows), ]
  figures <- list(book = as_objects(all_figures(fitted_model(request, rows), rows)))
  if (!is.null(request$wider)) {
    figures$wider <- as_objects(effect_figures(fitted_model(request$wider, rows)))
  }
  figures
}

by_place <- function(values) setNames(as.numeric(values), seq_along(values))

paths <- commandArgs(trailingOnly = TRUE)
analyses <- list()
for (request in jsonlite::read_json(paths[1])) {
  analyses[[request$name]] <- withCallingHandlers(
    answer(request),
    error = function(condition) message("R failed on ", request$name),
    warning = function(condition) {
      message(request$name, ": ", conditionMessage(condition))
      invokeRestart("muffleWarning")
    }
  )
}
versions <- sapply(installed(c(PACKAGES, "mice")), packageDescription, fields = "Version", simplify = FALSE)
versions <- c(R = format(getRversion()), versions)
jsonlite::write_json(list(versions = versions, analyses = analyses), paths[2], auto_unbox = TRUE, digits = I(11))
