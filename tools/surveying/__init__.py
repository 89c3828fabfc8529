"""What survey.py runs under real Paddle."""
