//! Making a text fit for a forge. All that grid posts of anyone's words passes through here.

use grid_model::{forge_text, text};
use grid_station::{Place, Station};

pub(crate) struct PublicText<'a> {
    /// Puts a mask in the place of each secret.
    mask: Box<dyn Fn(&str) -> String + 'a>,
    /// Folders of this machine, and what stands for each.
    folders: Vec<(String, &'static str)>,
}

impl<'a> PublicText<'a> {
    pub(crate) fn new(
        station: &Station,
        place: &Place,
        mask: impl Fn(&str) -> String + 'a,
    ) -> Self {
        let mut folders = vec![
            (format!("{}/", place.path.display()), ""),
            (place.path.display().to_string(), "its worktree"),
            (format!("{}/", station.home.display()), "$GRID_HOME/"),
            (format!("{}/", place.substation.repository.root.display()), "$GRID_ROOT/"),
        ];
        if let Some(home) = station.env.get("HOME").filter(|home| home.len() > 1) {
            folders.push((format!("{}/", home.to_string_lossy()), "~/"));
        }
        Self { mask: Box::new(mask), folders }
    }

    /// Without secrets, control characters and this machine's folders.
    pub(crate) fn masked(&self, words: &str) -> String {
        let mut words = (self.mask)(&text::inert(words));
        for (folder, name) in &self.folders {
            words = words.replace(folder, name);
        }
        words
    }

    /// The same, and without effect on the forge or on the text around it.
    pub(crate) fn prose(&self, words: &str, most_bytes: usize) -> String {
        // A secret is masked first, since a break or a cut within it would hide it from the search.
        let masked = self.masked(words);
        let cut = if masked.len() > most_bytes { " …" } else { "" };
        let start = format!("{}{cut}", text::head(&masked, most_bytes));
        forge_text::contained(&forge_text::defused(start.trim()))
    }
}
