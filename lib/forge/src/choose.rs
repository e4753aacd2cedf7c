//! Choosing the forge, by the settings or by the remote's URL.

use anyhow::{Result, bail};
use grid_model::Code;
use grid_model::settings::ForgeKind;
use grid_station::Station;

use crate::command::CommandForge;
use crate::common_rules::WithCommonRules;
use crate::gitea::Gitea;
use crate::github::Github;
use crate::interface::Forge;
use crate::remote_url::Address;

/// The forge that the settings name, or else the one that the remote's URLs point to.
///
/// `urls` holds the URL as it was written, and as git and ssh rewrite it.
pub fn choose<'a>(station: &'a Station, urls: &[String]) -> Result<Option<Box<dyn Forge + 'a>>> {
    let settings = &station.settings.land;
    let addresses: Vec<_> = urls.iter().filter_map(|url| Address::parse(url)).collect();
    let on_github = addresses.iter().find(|address| address.is_github(&station.env));
    let kind = match settings.forge {
        Some(kind) => kind,
        None if settings.repository.is_some() || on_github.is_some() => ForgeKind::Github,
        None => ForgeKind::None,
    };
    let fork_owner = urls.first().and_then(|url| settings.fork(url)).map(|fork| fork.owner);
    let is_from_fork = fork_owner.is_some();
    let forge: Box<dyn Forge> = match kind {
        ForgeKind::None => return Ok(None),
        ForgeKind::Gitea => Box::new(Gitea::new(station, urls, fork_owner)?),
        ForgeKind::Command => Box::new(CommandForge::new(station, urls)?),
        ForgeKind::Github => Box::new(github(station, on_github.or(addresses.last()), fork_owner)?),
    };
    Ok(Some(Box::new(WithCommonRules { station, forge, is_from_fork })))
}

fn github<'a>(
    station: &'a Station,
    remote: Option<&Address>,
    fork_owner: Option<String>,
) -> Result<Github<'a>> {
    let configured = station.settings.land.repository.clone();
    let Some(repository) = configured.or(remote.map(Address::to_string)) else {
        bail!(
            Code::ForgeFailed
                .error("the forge is github, but the remote's URL names no repository there")
                .hint("set land.repository = \"OWNER/NAME\", or land.forge = \"none\"")
        );
    };
    Ok(Github { station, repository, fork_owner })
}
