# The DRIAMS recipe in MALDIquant, on every Bruker spot under a folder.
# Usage: Rscript maldiquant.R FOLDER. Prints the spectra read and the seconds that the work took.
suppressMessages({
  library(MALDIquant)
  library(MALDIquantForeign)
})

to_bins <- function(fid) {
  s <- importBrukerFlex(fid, verbose = FALSE)[[1]]
  s <- transformIntensity(s, method = "sqrt")
  s <- smoothIntensity(s, method = "SavitzkyGolay", halfWindowSize = 10)
  s <- removeBaseline(s, method = "SNIP", iterations = 20)
  s <- removeBaseline(s, method = "SNIP", iterations = 100)
  s <- trim(calibrateIntensity(s, method = "TIC"), range = c(2000, 20000))
  last <- findInterval(seq(2000, 20000, by = 3), mass(s), left.open = TRUE)
  diff(c(0, cumsum(intensity(s)))[last + 1])
}

started <- Sys.time()
fids <- list.files(commandArgs(TRUE)[1], pattern = "^fid$", recursive = TRUE, full.names = TRUE)
bins <- suppressWarnings(vapply(fids, to_bins, numeric(6000)))
cat(ncol(bins), as.numeric(Sys.time() - started, units = "secs"), "\n")
