"""`paddlelite.lite`: the predictors of Paddle Lite."""
