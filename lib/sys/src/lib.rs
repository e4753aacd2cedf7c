//! Processes, custody, locks and files, and all that differs between systems.

pub mod clock;
pub mod custody;
mod env;
pub mod guard;
mod lock;
mod mount;
pub mod os;
pub mod process;
pub mod program;
mod random;
pub mod relay;
mod run;
pub mod secrets;
pub mod shell;
pub mod store;
pub mod url_login;

pub use env::Env;
pub use lock::Lock;
pub use mount::MountId;
pub use random::random_hex;
pub use run::{Output, Run};
