# Seconds for lmer on the ratings in the CSV that is given, and then its standard deviations.
suppressMessages(library(lme4))
rows <- read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE)
seconds <- system.time(fit <- lmer(y ~ service + (1 | s) + (1 | d), rows))[["elapsed"]]
cat(seconds, format(as.data.frame(VarCorr(fit))$sdcor, digits = 10), "\n")
