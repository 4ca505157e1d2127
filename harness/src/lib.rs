//! Finds the bugs in a rate limiter before traffic does.
