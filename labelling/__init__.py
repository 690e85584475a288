"""From a sheet of tweets to an answer: training on few labels, active learning and prevalence estimation."""
