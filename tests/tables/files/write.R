# Writes the files in this folder: Rscript write.R
library(haven)
survey <- data.frame(
  g = factor(c("low", "high", NA, "low"), levels = c("low", "high")),
  x = c(1.5, NA, 3, 4.25),
  town = c("Orléans", "Bath", NA, "Bath"),
  day = as.Date("2024-01-01") + c(0, 1, NA, 3)
)
write_sas(survey, "survey.sas7bdat")
survey$sex <- labelled_spss(c(1, 2, 9, 1), c(man = 1, woman = 2, refused = 9), na_values = 9)
survey$age <- labelled_spss(c(30, -8, 41, 52), c(skipped = -8), na_range = c(-9, -1))
write_sav(survey, "survey.sav")
survey$n <- c(1L, 2L, NA, 4L)
survey$z <- scale(c(1, 1, 3, 3), scale = FALSE)
survey$id <- bit64::as.integer64(c("1234567890123456789", "1234567890123456788", NA, "5"))
saveRDS(tibble::as_tibble(survey), "survey.rds")
other <- data.frame(y = 1:3)
twice <- function(x) 2 * x
save(twice, survey, other, file = "workspace.RData")
