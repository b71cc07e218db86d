# Print the processor time of each requested task. Usage: Rscript beside_r.R requests.json

for (package in c("survival", "survey", "cmprsk")) suppressMessages(library(package, character.only = TRUE))

options(survey.lonely.psu = "adjust")
pooled <- function(fitter) summary(mice::pool(lapply(copies, fitter)))
incidence_of <- function(time, end, censored) timepoints(cuminc(time, end, cencode = censored), median(time))
fine_and_gray <- function(time, end, censored, x) {
  incidences <- function(cause) predict(crr(time, end, x, failcode = cause, cencode = censored), x[1:5, ])
  lapply(setdiff(end, censored), incidences)
}

# The least of three batches, each long enough for a clock that counts milliseconds.
seconds <- function(task) {
  batch <- function(count) sum(system.time(for (turn in seq_len(count)) eval(task, globalenv()))[1:2]) / count
  count <- ceiling(0.1 / max(batch(1), 0.001))
  min(replicate(3, batch(count)))
}

for (request in jsonlite::read_json(commandArgs(TRUE)[1])) {
  d <- read.csv(request$path, na.strings = "", check.names = FALSE)
  for (column in names(request$levels)) d[[column]] <- factor(d[[column]], unlist(request$levels[[column]]))
  copies <- if ("copy" %in% names(d)) split(d, d$copy)
  new <- d[1:5, ]
  at <- request$at
  fit <- eval(str2expression(request$fit))
  cat(seconds(str2expression(request$task)), "\n")
}
