# Times bam on rows of nine doubles, and prints the seconds and then the first fitted values.
suppressMessages(library(mgcv))
arguments <- commandArgs(trailingOnly = TRUE)
values <- readBin(arguments[1], "double", 9 * as.numeric(arguments[2]))
rows <- as.data.frame(matrix(values, ncol = 9, byrow = TRUE))
model <- reformulate(sprintf("s(V%d, bs = 'ps', k = 20)", 1:8), "V9")
seconds <- system.time(
  fit <- bam(model, data = rows, discrete = TRUE, nthreads = parallel::detectCores())
)[["elapsed"]]
cat(seconds, fitted(fit)[1:1000])
