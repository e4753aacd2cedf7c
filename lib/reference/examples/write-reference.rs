//! Writes the files into the checkout that it is started in.
//!
//! It is an example, since `cargo install --git` wants only one package to have programs.

fn main() -> anyhow::Result<()> {
    for (path, text) in grid_reference::files(".".as_ref())? {
        std::fs::write(path, text)?;
    }
    Ok(())
}
