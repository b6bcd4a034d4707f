//! `data.hub`: datasets on the Hugging Face hub.
//!
//! The hub converts every public dataset to Parquet, as `SUBSET/SPLIT/NNNN.parquet` on a branch of
//! its own. One listing names that branch's commit and files; each file is then fetched at that
//! commit. Both are cached, so a second run asks the hub nothing.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, Instant};

use reqwest::StatusCode;
use serde::Deserialize;
use url::Url;

use super::open::DataFile;
use super::options::Options;
use super::read::chain;
use crate::config::{Invalid, Table, nearest};
use crate::provider::{backoff, http_client_builder};
use crate::secrets;
use crate::taskset::cache;
use crate::taskset::columns::{listed, quoted};
use crate::taskset::source::{Origin, Rows, Source, notice};
use crate::types::Digest;

const ENDPOINT: &str = "https://huggingface.co";
const CONVERTED: &str = "refs/convert/parquet";
const EVERY_SUBSET: &str = "*";
/// Beside other subsets, these hold the same rows again.
const UNIONS: [&str; 2] = ["all", "default"];
const ATTEMPTS: u32 = 4;
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Hub {
    repo: String,
    /// Empty for the usual one.
    subsets: Vec<String>,
    /// The column that gets the name of each row's subset.
    subset_column: Option<String>,
    split: Option<String>,
    /// The repository's own files, in place of the conversion.
    files: Option<glob::Pattern>,
    revision: String,
    refresh: bool,
    options: Options,
    /// Where the commit that was read is recorded.
    data: Table,
}

#[derive(Deserialize)]
struct Listing {
    sha: String,
    siblings: Vec<Sibling>,
}

/// The hub's word for a file of a repository.
#[derive(Deserialize)]
struct Sibling {
    rfilename: String,
}

impl Hub {
    pub fn from_config(data: &Table, options: &Options) -> Result<Option<Self>, Invalid> {
        let subsets: Vec<String> = data.get("subset")?.unwrap_or_default();
        let has_several = subsets.len() > 1 || subsets == [EVERY_SUBSET];
        let subset_column = data.get("subset_column")?.or(has_several.then(|| "subset".into()));
        let split = data.get("split")?;
        let (revision, refresh) = (data.get("revision")?, data.get_or("refresh", false)?);
        let files = data.get::<String>("files")?.map(|it| glob::Pattern::new(&it)).transpose();
        let files =
            files.map_err(|error| data.invalid("files", format!("is not a glob: {error}")))?;
        let Some(repo) = data.get::<String>("hub")? else {
            let hub_keys = ["subset", "subset_column", "split", "revision", "files"];
            return match hub_keys.into_iter().find(|key| data.peek(key).is_some()) {
                Some(key) if !data.is_none("hub") => Err(data.invalid(key, "needs `data.hub`")),
                _ => Ok(None),
            };
        };
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
        if !repo.chars().all(is_plain) || !stays_inside(&repo) || repo.matches('/').count() > 1 {
            return Err(data.invalid("hub", "must be a dataset's name, such as `openai/gsm8k`"));
        }
        let default = if files.is_some() { "main" } else { CONVERTED };
        let (revision, options) = (revision.unwrap_or_else(|| default.into()), options.clone());
        Ok(Some(Self {
            repo,
            subsets,
            subset_column,
            split,
            files,
            revision,
            refresh,
            options,
            data: data.clone(),
        }))
    }

    fn listing(&self, downloader: &Downloader<'_>) -> Result<Listing, Invalid> {
        let path_of = |revision: &str| {
            downloader.cache.join(format!("{}.json", Digest::of(revision.as_bytes())))
        };
        let path = path_of(&self.revision);
        let read = || {
            let listing: Listing = serde_json::from_slice(&std::fs::read(&path).ok()?).ok()?;
            let is_safe = listing.siblings.iter().all(|file| stays_inside(&file.rfilename));
            (is_safe && stays_inside(&listing.sha)).then_some(listing)
        };
        if !self.refresh
            && let Some(listing) = read()
        {
            return Ok(listing);
        }
        downloader.fetch(&["api", "datasets"], &["revision", &self.revision], &path)?;
        let listing = read()
            .ok_or_else(|| self.invalid("the answer is not a list of files; check HF_ENDPOINT"))?;
        // A stored run asks for the commit. If this fails, that costs it one request.
        let _ = std::fs::hard_link(&path, path_of(&listing.sha));
        Ok(listing)
    }

    fn choose_files(&self, names: &[&str]) -> Result<Vec<String>, Invalid> {
        if let Some(pattern) = &self.files {
            let files: Vec<_> = names.iter().filter(|name| pattern.matches(name)).collect();
            if files.is_empty() {
                return Err(self.invalid(format!("`data.files` matches none of {}", listed(names))));
            }
            return Ok(files.into_iter().map(|name| name.to_string()).collect());
        }
        let shards: Vec<_> = names.iter().filter_map(|name| Shard::parse(name)).collect();
        let subsets = self.choose_subsets(shards.iter().map(|it| it.subset).collect())?;
        let files = subsets.into_iter().map(|subset| self.files_of(subset, &shards));
        Ok(files.collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// In the order of their names.
    fn choose_subsets<'a>(&self, found: BTreeSet<&'a str>) -> Result<BTreeSet<&'a str>, Invalid> {
        let choose = |named| self.choose("subset", named, "default", found.iter().copied());
        let parts: BTreeSet<_> = found.iter().copied().filter(|it| !UNIONS.contains(it)).collect();
        match &self.subsets[..] {
            [every] if every == EVERY_SUBSET && !parts.is_empty() => Ok(parts),
            [every] if every == EVERY_SUBSET => Ok([choose(None)?].into()),
            [] => Ok([choose(None)?].into()),
            named => named.iter().map(|name| choose(Some(name.as_str()))).collect(),
        }
    }

    fn files_of(&self, subset: &str, shards: &[Shard<'_>]) -> Result<Vec<String>, Invalid> {
        let mut shards: Vec<_> = shards.iter().filter(|shard| shard.subset == subset).collect();
        let splits = shards.iter().map(|it| it.split);
        let split = self.choose("split", self.split.as_deref(), "test", splits)?;
        shards.retain(|shard| shard.split == split);
        if shards.iter().any(|shard| shard.is_partial) {
            return Err(self.invalid(format!(
                "the hub has converted only the first part of the split `{split}`; name the \
                 original files with `data.files`, or for just that part set `data.files` to \
                 `{subset}/partial-{split}*/*` and `data.revision` to `{CONVERTED}`"
            )));
        }
        Ok(shards.iter().map(|shard| shard.name.to_owned()).collect())
    }

    /// What the user named; else the only one there is; else the `usual` one.
    fn choose<'a>(
        &self,
        key: &str,
        named: Option<&str>,
        usual: &str,
        found: impl Iterator<Item = &'a str>,
    ) -> Result<&'a str, Invalid> {
        let found: BTreeSet<_> = found.collect();
        let chosen = match named {
            Some(named) => found.get(named),
            None if found.len() == 1 => found.first(),
            None => found.get(usual),
        };
        if let Some(chosen) = chosen {
            if named.is_none() && found.len() > 1 {
                notice(format!("{}: using the {key} `{chosen}`, of {}", self.repo, listed(&found)));
            }
            return Ok(chosen);
        }
        let all = listed(&found);
        Err(self.invalid(match named {
            _ if found.is_empty() && self.revision != CONVERTED => format!(
                "it has no converted files at {}. The hub converts on the branch `{CONVERTED}`, \
                 whose commits are not those of `main`; give one of its commits as \
                 `data.revision`, or name this commit's own files with `data.files`",
                quoted(&self.revision)
            ),
            _ if found.is_empty() => {
                "it has no converted files; name its own with `data.files`".into()
            }
            None => format!("set `data.{key}` to one of {all}"),
            Some(named) => match nearest(named, found.iter().copied()) {
                Some(close) => {
                    format!("it has no {key} {}; did you mean `{close}`?", quoted(named))
                }
                None => format!("it has no {key} {}, only {all}", quoted(named)),
            },
        }))
    }

    fn invalid(&self, problem: impl std::fmt::Display) -> Invalid {
        Invalid::new(format!("hub dataset {}: {problem}", self.repo))
    }
}

impl Source for Hub {
    fn rows(&self) -> Result<Rows<'_>, Invalid> {
        let downloader = Downloader::new(self)?;
        let Listing { sha, siblings } = self.listing(&downloader)?;
        let mut names: Vec<_> = siblings.iter().map(|file| file.rfilename.as_str()).collect();
        names.sort_unstable();
        let chosen = self.choose_files(&names)?;
        notice(format!("{} is read at commit {}", self.repo, quoted(&sha)));
        self.data.pin("revision", sha.as_str().into());
        let files = chosen.into_iter().map(move |name| {
            let path = downloader.cache.join(&sha).join(&name);
            let origin = Origin::new(format!("{}/{name}", self.repo), None);
            if let Some((subset, _)) = name.split_once('/') {
                origin.subset.get_or_init(|| subset.to_owned());
            }
            if !path.is_file() {
                tracing::info!("downloading {origin}");
                let tail: Vec<_> = ["resolve", &sha].into_iter().chain(name.split('/')).collect();
                downloader.fetch(&["datasets"], &tail, &path)?;
            }
            Ok(DataFile { path, origin, options: &self.options })
        });
        let rows = chain(files, format!("hub dataset {}", self.repo))?;
        let Some(column) = &self.subset_column else { return Ok(rows) };
        Ok(Box::new(rows.map(move |row| {
            let mut row = row?;
            row.columns.entry(column).or_insert_with(|| row.location.subset().into());
            Ok(row)
        })))
    }
}

struct Shard<'a> {
    name: &'a str,
    subset: &'a str,
    split: &'a str,
    is_partial: bool,
}

impl<'a> Shard<'a> {
    /// A split's folder is `partial-train` if the hub stopped early, and `train-part0`,
    /// `train-part1` if it has many files. A split's own name has no hyphen.
    fn parse(name: &'a str) -> Option<Self> {
        let (subset, folder) =
            name.strip_suffix(".parquet")?.rsplit_once('/')?.0.rsplit_once('/')?;
        let whole = folder.strip_prefix("partial-");
        let split = whole.unwrap_or(folder);
        let split = split.split_once("-part").map_or(split, |(split, _)| split);
        Some(Self { name, subset, split, is_partial: whole.is_some() })
    }
}

/// Whether joining `name` to a folder leads to something inside that folder.
fn stays_inside(name: &str) -> bool {
    let is_normal = |part| matches!(part, Component::Normal(_));
    !name.is_empty() && Path::new(name).components().all(is_normal)
}

fn variable(name: &str) -> Option<String> {
    trimmed(&std::env::var(name).ok()?)
}

fn trimmed(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

/// The token that `hf auth login` saved.
fn saved_token() -> Option<String> {
    let is_true = |it: String| ["1", "on", "yes", "true"].contains(&it.to_lowercase().as_str());
    if variable("HF_HUB_DISABLE_IMPLICIT_TOKEN").is_some_and(is_true) {
        return None;
    }
    let path = |name| variable(name).map(PathBuf::from);
    let cache = || path("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let home = || path("HF_HOME").or_else(|| Some(cache()?.join("huggingface")));
    let file = path("HF_TOKEN_PATH").or_else(|| Some(home()?.join("token")))?;
    trimmed(&std::fs::read_to_string(file).ok()?)
}

struct Downloader<'a> {
    hub: &'a Hub,
    endpoint: Url,
    token: Option<String>,
    cache: PathBuf,
}

enum DownloadError {
    Transient(String),
    Permanent(Invalid),
}

impl<'a> Downloader<'a> {
    fn new(hub: &'a Hub) -> Result<Self, Invalid> {
        let endpoint = Url::parse(variable("HF_ENDPOINT").as_deref().unwrap_or(ENDPOINT)).ok();
        let endpoint = endpoint.filter(|url| matches!(url.scheme(), "http" | "https"));
        let endpoint = endpoint.ok_or_else(|| Invalid::new("HF_ENDPOINT is not an http(s) URL"))?;
        let cache = cache::folder()?.join("hub").join(hub.repo.replace('/', "--"));
        let token = variable("HF_TOKEN").or_else(saved_token);
        if let Some(token) = &token {
            secrets::add("HF_TOKEN", token);
        }
        Ok(Self { hub, endpoint, token, cache })
    }

    /// Saves `ENDPOINT/head../REPO/tail..` at `path`.
    fn fetch(&self, head: &[&str], tail: &[&str], path: &Path) -> Result<(), Invalid> {
        let mut url = self.endpoint.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(head).extend(self.hub.repo.split('/')).extend(tail);
        }
        let runtime = tokio::runtime::Handle::try_current().map_err(|it| self.hub.invalid(it))?;
        let mut attempt = 1;
        loop {
            match runtime.block_on(self.download(url.clone(), path)) {
                Ok(()) => return Ok(()),
                Err(DownloadError::Permanent(error)) => return Err(error),
                Err(DownloadError::Transient(why)) if attempt == ATTEMPTS => {
                    return Err(self.hub.invalid(format!(
                        "cannot download from {}: {why}; try again, or point \
                         --{}.path at a local copy",
                        self.endpoint.origin().ascii_serialization(),
                        self.hub.data.dotted_key()
                    )));
                }
                Err(DownloadError::Transient(cause)) => {
                    let wait = backoff(FIRST_BACKOFF, attempt - 1);
                    tracing::debug!(
                        dataset = self.hub.repo,
                        attempt,
                        cause,
                        ?wait,
                        "retrying a download"
                    );
                    std::thread::sleep(wait);
                }
            }
            attempt += 1;
        }
    }

    async fn download(&self, url: Url, path: &Path) -> Result<(), DownloadError> {
        // Files redirect to another host, to which reqwest does not send the token.
        let client = http_client_builder()
            .redirect(reqwest::redirect::Policy::default())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(READ_TIMEOUT);
        let shown_url = format!("{}{}", url.origin().ascii_serialization(), url.path());
        let mut request = client.build()?.get(url);
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let started = Instant::now();
        let mut response = request.send().await?;
        let (status, elapsed) = (response.status().as_u16(), started.elapsed());
        tracing::trace!(url = shown_url, status, ?elapsed, "hub request");
        if !response.status().is_success() {
            return Err(self.status_error(response.status()));
        }
        let mut file = cache::AtomicFile::create(path).map_err(DownloadError::Permanent)?;
        while let Some(chunk) = response.chunk().await? {
            file.append(&chunk).map_err(DownloadError::Permanent)?;
        }
        file.commit().map_err(DownloadError::Permanent)
    }

    fn status_error(&self, status: StatusCode) -> DownloadError {
        let advice = match status.as_u16() {
            408 | 429 | 500.. => return DownloadError::Transient(format!("it answered {status}")),
            // The hub does not tell a private dataset from one that does not exist.
            401 | 403 if self.token.is_none() => {
                "check the name, and set HF_TOKEN or run `hf auth login` if it is private or gated"
            }
            401 | 403 => "check the name and HF_TOKEN, and accept any terms on the dataset's page",
            _ if self.hub.revision == CONVERTED => {
                "check the name; if the hub has not converted the dataset, set `data.files`"
            }
            _ => "check the name and `data.revision`",
        };
        DownloadError::Permanent(self.hub.invalid(format!("the hub answered {status}; {advice}")))
    }
}

impl From<reqwest::Error> for DownloadError {
    /// Only the root cause: the others quote the URL, which may be signed.
    fn from(error: reqwest::Error) -> Self {
        let error = anyhow::Error::from(error.without_url());
        Self::Transient(error.root_cause().to_string())
    }
}
