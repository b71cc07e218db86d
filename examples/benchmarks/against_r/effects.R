# Average effects on the link's scale and predicted means, with errors by the delta method, for what readers.R reads.

RELATIVE_STEP <- 1e-6 # of a variable's standard deviation, in a central difference
MOST_STEPS <- 100 # the widest range of a whole number whose effect is that of one more

# The columns of a model matrix in the order of the coefficients, with zeros for those of other outputs.
aligned <- function(model, columns, output = "") {
  result <- matrix(0, nrow(columns), length(model$coefficients), dimnames = list(rownames(columns), NULL))
  places <- match(paste0(output, colnames(columns)), names(model$coefficients))
  result[, na.omit(places)] <- columns[, !is.na(places)]
  result
}

combinations <- function(model, gradients) {
  list(
    estimates = setNames(c(gradients %*% model$coefficients), rownames(gradients)),
    errors = sqrt(rowSums(gradients %*% model$covariance * gradients))
  )
}

# A number has its average slope. A factor, or a number with two values, has the change from its first level.
average_changes <- function(variable, model) {
  frame <- model$frame
  values <- frame[[variable]]
  counts <- if (is.null(model$counts)) rep(1, nrow(frame)) else model$counts
  design_at <- function(value) {
    frame[[variable]][] <- value
    model$design(frame)
  }
  average <- function(columns) colSums(columns * counts) / sum(counts)
  average_at <- function(value) average(design_at(value))
  is_factor <- is.factor(values) || any(startsWith(names(model$coefficients), sprintf("factor(%s)", variable)))
  steps <- sort(unique(values))
  if (is_factor || length(steps) == 2) {
    reference <- average_at(steps[1])
    changes <- do.call(rbind, lapply(steps[-1], function(step) average_at(step) - reference))
    rownames(changes) <- if (is_factor) paste0(variable, steps[-1]) else variable
    return(changes)
  }
  if (isTRUE(model$by_steps) && all(steps == round(steps)) && diff(range(steps)) <= MOST_STEPS) {
    lower <- pmin(match(values, steps), length(steps) - 1)
    changes <- (design_at(steps[lower + 1]) - design_at(steps[lower])) / diff(steps)[lower]
    return(matrix(average(changes), 1, dimnames = list(variable, colnames(changes))))
  }
  step <- RELATIVE_STEP * sd(values)
  slopes <- (average_at(values + step) - average_at(values - step)) / (2 * step)
  matrix(slopes, 1, dimnames = list(variable, names(slopes)))
}

average_effects <- function(model) {
  if (!length(model$inputs)) {
    return(NULL)
  }
  changes <- do.call(rbind, lapply(model$inputs, average_changes, model = model))
  gradients <- lapply(model$outputs, function(output) {
    structure(aligned(model, changes, output), dimnames = list(paste0(output, rownames(changes)), NULL))
  })
  combinations(model, do.call(rbind, gradients))
}

predicted_means <- function(model, rows) {
  linear <- combinations(model, aligned(model, model$design(rows)))
  offset <- model$offset(rows)
  predictor <- linear$estimates + if (is.null(offset)) 0 else offset
  list(estimates = model$link$linkinv(predictor), errors = abs(model$link$mu.eta(predictor)) * linear$errors)
}
