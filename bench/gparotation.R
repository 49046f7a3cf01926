# Rscript gparotation.R MATRIX.csv CALL OUT.csv: evaluates CALL, in which A is the matrix.
# Prints the seconds taken and the final criterion, and writes the rotated loadings.
suppressMessages(library(GPArotation))
arguments <- commandArgs(trailingOnly = TRUE)
A <- as.matrix(read.csv(arguments[1], header = FALSE))
run <- function() suppressWarnings(eval(str2lang(arguments[2])))
set.seed(0)
timed <- function() system.time(fit <<- run())[["elapsed"]]
seconds <- timed()
if (seconds < 3) seconds <- min(seconds, timed(), timed()) # the first call also compiles
write.table(unclass(fit$loadings), arguments[3], sep = ",", row.names = FALSE, col.names = FALSE)
cat(format(c(seconds, tail(fit$Table[, 2], 1)), digits = 15), sep = "\n")
