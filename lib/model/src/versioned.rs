//! The version of a stored format.

/// A type that is kept in a file of its own, whose `"v"` is [`VERSION`](Self::VERSION).
///
/// Each type counts for itself, so a change to one format leaves every other file readable by an
/// older grid.
pub trait Versioned {
    /// Raise this when an older grid would misread the new format. It then refuses the file.
    const VERSION: u64;
}
