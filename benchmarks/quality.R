# Reads many data sets from one CSV, and writes mgcv's REML error against the truth for each k.
suppressMessages(library(mgcv))
paths <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(paths[1])
results <- NULL
for (one in split(rows, rows$set)) {
  inputs <- Filter(function(name) !anyNA(one[[name]]), grep("^x", names(one), value = TRUE))
  for (k in c(10, 20, 60)) {
    if (length(inputs) * (k - 1) + 1 > nrow(one)) next
    model <- reformulate(sprintf("s(%s, k = %d)", inputs, k), "y")
    fitted <- fitted(gam(model, data = one, method = "REML"))
    results <- rbind(results, data.frame(set = one$set[1], k = k, mse = mean((fitted - one$truth)^2)))
  }
}
write.csv(results, paths[2], row.names = FALSE)
