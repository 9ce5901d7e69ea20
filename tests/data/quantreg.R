# Writes quantreg.json: a small random table, and the fits of R's quantreg to it. Run `Rscript quantreg.R` in this folder.
library(quantreg)
set.seed(1)
x <- round(cbind(rnorm(230), rexp(230), rcauchy(230)), 3)
y <- round(drop(1 + x %*% c(2, -1, 0.5)) + (1 + x[, 2]) * rt(230, 3), 3)
w <- round(runif(230, 0.1, 3), 2)
listed <- function(values) paste0("[", paste(sprintf("%.15g", values), collapse = ","), "]")
cases <- sapply(c(0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99), function(tau) sprintf(
  '{"quantile":%g,"plain":%s,"weighted":%s}', tau, listed(coef(rq(y ~ x, tau))), listed(coef(rq(y ~ x, tau, weights = w)))
))
table <- paste(apply(cbind(x, y, w), 1, listed), collapse = ",")
writeLines(sprintf('{"table":[%s],\n"cases":[%s]}', table, paste(cases, collapse = ",\n")), "quantreg.json")
