//! From a model's name and a base URL to an endpoint, and the key that may be sent there.

use std::fmt;

use serde_json::{Value, json};
use url::{Host, Url};

use super::dialect::Dialect;
use super::vendors::{ANTHROPIC, OPENAI, PREFIXES, Prefix, Vendor, gpt_version, split_prefix};
use crate::config::Invalid;

/// Reads an environment variable. Tests supply their own.
pub type EnvLookup = fn(&str) -> Option<String>;

/// From this version of GPT on, Chat Completions refuses tools unless reasoning is off.
const FIRST_GPT_THAT_NEEDS_RESPONSES: (u32, u32) = (5, 4);

/// Where one model's calls go.
#[derive(Debug, Clone, PartialEq)]
pub struct Route {
    pub base_url: BaseUrl,
    /// The model's name as the endpoint knows it.
    pub model: String,
    pub vendor: Option<Vendor>,
    /// The variable that holds the key unless `client.api_key_var` names another.
    pub key_var: Option<&'static str>,
    /// What is usually spoken there.
    pub dialect: Dialect,
}

impl Route {
    /// `None` if nothing says where the model is.
    pub fn find(
        name: &str,
        base_url: Option<&BaseUrl>,
        env: EnvLookup,
    ) -> Result<Option<Self>, Invalid> {
        let (prefix, model) = match split_prefix(name) {
            Some((prefix, rest)) if base_url.is_none() => (Some(prefix), rest),
            _ => (None, name),
        };
        let base_url = match (base_url, prefix) {
            (Some(url), _) => url.clone(),
            (None, Some(prefix)) => address_of(prefix, name, env)?,
            (None, None) => match url_from_env(&OPENAI, env)? {
                Some(url) => url,
                None => return Ok(None),
            },
        };

        // The address decides which key may be sent, whatever the name says.
        let is_here =
            |url: &str| Url::parse(url).is_ok_and(|url| url.origin() == base_url.0.origin());
        let host = PREFIXES.iter().find(|row| row.base_url.is_some_and(is_here));
        let host = host.or(prefix.filter(|row| row.base_url.is_none()));
        let is_sent_here =
            |row: &&Prefix| url_from_env(row, env).is_ok_and(|url| url.as_ref() == Some(&base_url));
        let sent_here = prefix.into_iter().chain(&PREFIXES).find(is_sent_here);
        let own_key = host.and_then(|row| row.key_var);
        let keys = [own_key, sent_here.and_then(|row| row.key_var)];
        let key_var = keys.into_iter().flatten().find(|var| env(var).is_some()).or(own_key);

        let vendor = host.map(|row| row.vendor);
        let dialect = match (vendor, prefix.map(|row| row.vendor)) {
            (Some(Vendor::Anthropic), _) | (_, Some(Vendor::Anthropic)) => Dialect::Messages,
            (Some(Vendor::OpenAi), _) => Dialect::Responses,
            (Some(Vendor::Azure), _) if base_url.is_azure_openai() => Dialect::Responses,
            // A server that stands in for OpenAI may speak only Chat.
            (_, Some(Vendor::OpenAi | Vendor::Azure))
                if gpt_version(model) >= Some(FIRST_GPT_THAT_NEEDS_RESPONSES) =>
            {
                Dialect::Responses
            }
            _ => Dialect::Chat,
        };
        Ok(Some(Self { base_url, model: model.to_owned(), vendor, key_var, dialect }))
    }
}

fn address_of(prefix: &Prefix, name: &str, env: EnvLookup) -> Result<BaseUrl, Invalid> {
    let usual = || BaseUrl::parse(prefix.base_url?).ok();
    url_from_env(prefix, env)?.or_else(usual).ok_or_else(|| {
        Invalid::new(format!(
            "the model `{name}` needs the environment variable {}, which is not set; export it \
             with the endpoint's URL",
            prefix.url_var.unwrap_or_default()
        ))
    })
}

fn url_from_env(prefix: &Prefix, env: EnvLookup) -> Result<Option<BaseUrl>, Invalid> {
    let Some((var, text)) = prefix.url_var.zip(prefix.url_var.and_then(env)) else {
        return Ok(None);
    };
    let mut url =
        BaseUrl::parse(&text).map_err(|problem| Invalid::new(format!("{var} {problem}")))?;
    if prefix.vendor == Vendor::Azure {
        // The portal shows the endpoint without this path.
        let path = url.0.path().trim_end_matches('/');
        let path =
            format!("{}/openai/v1", path.trim_end_matches("/v1").trim_end_matches("/openai"));
        url.0.set_path(&path);
    }
    Ok(Some(url))
}

/// The `client` keys that send a call where the official SDK of `dialect` would have sent it. If
/// no variable gives a URL, a name with a vendor's prefix is routed by that prefix.
pub fn sdk_client_config(model: &str, dialect: Dialect) -> Value {
    let env = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
    let (vendor, other_key_var) = match dialect {
        Dialect::Messages => (ANTHROPIC, Some("ANTHROPIC_AUTH_TOKEN")),
        Dialect::Chat | Dialect::Responses => (OPENAI, None),
    };
    let mut key_vars = vendor.key_var.into_iter().chain(other_key_var);
    let vendor_url = vendor.base_url.filter(|_| !has_prefix(model)).map(str::to_owned);
    match vendor.url_var.and_then(env).or(vendor_url) {
        Some(url) => {
            json!({"base_url": url, "api_key_var": key_vars.find(|&var| env(var).is_some())})
        }
        None => json!({}),
    }
}

/// Whether the name alone says where the model is, so that it is none of another model's server.
pub fn names_its_provider(model: &str) -> bool {
    has_prefix(model) || is_closed_model(model) || super::sim::is_simulated(model)
}

pub fn has_prefix(model: &str) -> bool {
    split_prefix(model).is_some()
}

/// Whether the name, which has no prefix, is that of a model that only its maker can run.
pub fn is_closed_model(name: &str) -> bool {
    let is_numbered = |family: &str| {
        name.strip_prefix(family).is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    ["gpt-", "o", "gemini-", "grok-"].into_iter().any(is_numbered) || name.starts_with("claude-")
}

/// For a name with a provider's prefix: that provider's base URL, and the model's name there.
pub fn at_its_provider(model: &str) -> Option<(&'static str, &str)> {
    split_prefix(model).map(|(row, rest)| (row.base_url.unwrap_or("its provider's URL"), rest))
}

/// The prefixes that select a vendor, for messages.
pub fn prefixes() -> String {
    PREFIXES.each_ref().map(|row| row.prefix).join(", ")
}

/// `url` as it may be logged: without user name, password or query.
pub fn loggable(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// An `http(s)` URL that holds no secret and so may be stored and shown.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct BaseUrl(Url);

/// The message continues a sentence about the key, and never quotes the URL.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum BadBaseUrl {
    #[error("must be an http:// or https:// URL, such as http://localhost:8000/v1")]
    NotHttp,
    #[error(
        "may not hold a user name, a password or a query, because it is stored with the run; pass \
         secrets with --client.api-key-var or --client.headers"
    )]
    MayHoldSecret,
}

impl BaseUrl {
    pub fn parse(text: &str) -> Result<Self, BadBaseUrl> {
        let mut url = Url::parse(text.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or(BadBaseUrl::NotHttp)?;
        let has_query = url.query_pairs().any(|(name, _)| name != "api-version");
        if !url.username().is_empty() || url.password().is_some() || has_query {
            return Err(BadBaseUrl::MayHoldSecret);
        }
        // People paste the whole address from a `curl` example.
        let path = url.path().trim_end_matches('/');
        let pasted = Dialect::ALL.iter().find_map(|dialect| path.strip_suffix(dialect.path()));
        let path = pasted.unwrap_or(path).to_owned();
        url.set_path(&path);
        url.set_fragment(None);
        Ok(Self(url))
    }

    /// The address that takes requests in `dialect`.
    pub fn join(&self, dialect: Dialect) -> Url {
        let base = self.0.path().trim_end_matches('/');
        // Anthropic's SDKs leave `/v1` out of a base URL, and OpenAI's include it.
        let version =
            if dialect == Dialect::Messages && !base.ends_with("/v1") { "/v1" } else { "" };
        let mut url = self.0.clone();
        url.set_path(&format!("{base}{version}{}", dialect.path()));
        url
    }

    pub fn loggable(&self) -> String {
        loggable(&self.0)
    }

    pub fn is_loopback(&self) -> bool {
        match self.0.host() {
            Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
            Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
            Some(Host::Ipv6(address)) => {
                address.to_canonical().is_loopback() || address.is_unspecified()
            }
            None => false,
        }
    }

    pub fn is_encrypted(&self) -> bool {
        self.0.scheme() == "https"
    }

    pub fn is_azure_openai(&self) -> bool {
        let domains = [".openai.azure.com", ".cognitiveservices.azure.com"];
        self.0.domain().is_some_and(|name| domains.iter().any(|end| name.ends_with(end)))
    }
}

impl fmt::Display for BaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str().trim_end_matches('/'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(name: &str, base_url: Option<&str>, env: EnvLookup) -> String {
        let base_url = base_url.map(|url| BaseUrl::parse(url).unwrap());
        let Some(route) = Route::find(name, base_url.as_ref(), env).unwrap() else {
            return "nowhere".into();
        };
        let url = route.base_url.join(route.dialect);
        format!("{} {url} {}", route.model, route.key_var.unwrap_or("-"))
    }

    #[test]
    fn a_prefix_picks_the_vendor_unless_there_is_a_base_url() {
        for (name, base_url, expected) in [
            ("openai/m", None, "m https://api.openai.com/v1/responses OPENAI_API_KEY"),
            ("anthropic/m", None, "m https://api.anthropic.com/v1/messages ANTHROPIC_API_KEY"),
            (
                "gemini/m",
                None,
                "m https://generativelanguage.googleapis.com/v1beta/openai/chat/completions GEMINI_API_KEY",
            ),
            ("xai/m", None, "m https://api.x.ai/v1/chat/completions XAI_API_KEY"),
            ("groq/a/m", None, "a/m https://api.groq.com/openai/v1/chat/completions GROQ_API_KEY"),
            ("mistral/m", None, "m https://api.mistral.ai/v1/chat/completions MISTRAL_API_KEY"),
            ("together/m", None, "m https://api.together.ai/v1/chat/completions TOGETHER_API_KEY"),
            ("ollama/a/m", None, "a/m http://127.0.0.1:11434/v1/chat/completions -"),
            ("openai/m", Some("http://box/v1/"), "openai/m http://box/v1/chat/completions -"),
            ("m", Some("http://box/v1/chat/completions"), "m http://box/v1/chat/completions -"),
            ("m", Some("http://api.openai.com"), "m http://api.openai.com/chat/completions -"),
            (
                "anthropic/m",
                Some("https://openrouter.ai/api/v1"),
                "anthropic/m https://openrouter.ai/api/v1/chat/completions OPENROUTER_API_KEY",
            ),
            ("m", None, "nowhere"),
        ] {
            assert_eq!(route(name, base_url, |_| None), expected);
        }
    }

    #[test]
    fn the_openai_key_follows_openai_base_url_and_nothing_else() {
        let env: EnvLookup = |name| match name {
            "OPENAI_BASE_URL" => Some("http://proxy/v1".into()),
            "OPENAI_API_KEY" => Some("key".into()),
            _ => None,
        };
        for (name, base_url, expected) in [
            ("openai/m", None, "m http://proxy/v1/chat/completions OPENAI_API_KEY"),
            ("org/m", None, "org/m http://proxy/v1/chat/completions OPENAI_API_KEY"),
            ("deepseek/m", None, "m https://api.deepseek.com/v1/chat/completions DEEPSEEK_API_KEY"),
            ("m", Some("http://box/v1"), "m http://box/v1/chat/completions -"),
        ] {
            assert_eq!(route(name, base_url, env), expected);
        }
    }

    #[test]
    fn a_base_url_holds_no_secret() {
        for url in ["http://me:pw@box/v1", "http://tok@box", "http://box/v1?key=k", "box:80/v1", ""]
        {
            assert!(BaseUrl::parse(url).is_err(), "{url}");
        }
        let azure = BaseUrl::parse("https://box/openai?api-version=1").unwrap();
        assert_eq!(
            azure.join(Dialect::Chat).as_str(),
            "https://box/openai/chat/completions?api-version=1"
        );
    }

    #[test]
    fn a_logged_url_has_no_userinfo_or_query() {
        let url = Url::parse("https://me:pw@box:8/v1/messages?key=k#part").unwrap();
        assert_eq!(loggable(&url), "https://box:8/v1/messages");
    }

    #[test]
    fn loopback_is_recognised_in_every_spelling() {
        let is_loopback = |host| BaseUrl::parse(&format!("http://{host}:1")).unwrap().is_loopback();
        assert!(
            ["LocalHost", "127.0.0.2", "[::1]", "0.0.0.0", "a.localhost"]
                .into_iter()
                .all(is_loopback)
        );
        assert!(!["localhost.example", "192.0.2.1"].into_iter().any(is_loopback));
    }
}
