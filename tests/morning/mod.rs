//! What a person sees in the morning.

mod family;
mod picture;
mod screen;
