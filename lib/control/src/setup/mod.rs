//! Putting grid on a repository, and checking that each of its parts works.

mod demo;
mod doctor;
mod init;

pub use demo::demo;
pub use doctor::{Check, doctor};
pub use init::{Answers, add_substation, init, limits};
mod hooks;
pub use hooks::{Edited, edit_hooks};
