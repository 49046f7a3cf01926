# Rscript gparotation.R MATRIX.csv METHOD: prints the seconds taken, then the final criterion.
suppressMessages(library(GPArotation))
arguments <- commandArgs(trailingOnly = TRUE)
loadings <- as.matrix(read.csv(arguments[1], header = FALSE))
run <- switch(arguments[2],
  biquartimin = function() bifactorT(loadings),
  oblimin = function() oblimin(loadings),
  geomin = function() geominQ(loadings, delta = 0.01, randomStarts = 100)
)
set.seed(0)
if (arguments[2] == "geomin") invisible(run()) # lets R compile it first
seconds <- system.time(fit <- suppressWarnings(run()))[["elapsed"]]
cat(format(c(seconds, tail(fit$Table[, 2], 1)), digits = 15), sep = "\n")
