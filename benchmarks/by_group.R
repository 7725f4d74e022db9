# Reads many data sets from one CSV, and writes the error of mgcv's curves by group for each k.
suppressMessages(library(mgcv))
paths <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(paths[1], stringsAsFactors = TRUE)
results <- NULL
for (one in split(rows, rows$set)) {
  one$g <- droplevels(one$g)
  for (k in c(5, 10, 20, 40)) {
    if (nlevels(one$g) * k > nrow(one)) next
    model <- if (anyNA(one$z)) y ~ g + s(x, by = g, k = k) else y ~ s(x, by = z, k = k)
    fitted <- fitted(bam(model, data = one))  # the REML of gam, four times as fast
    results <- rbind(results, data.frame(set = one$set[1], k = k, mse = mean((fitted - one$truth)^2)))
  }
}
write.csv(results, paths[2], row.names = FALSE)
