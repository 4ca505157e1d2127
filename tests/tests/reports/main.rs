//! The reports, on fixed scenarios and subjects of their own, so that no change to the generator shows here.

mod browser;
mod examples;
mod json;
mod junit;
mod page;
mod terminal;
