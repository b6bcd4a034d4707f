//! Who may read and who may write, and what a page is allowed to do.
//!
//! Any web page that the user opens can send requests to a loopback port. The check of `Host` stops
//! one that points its own name at this machine, and the check of `Origin` stops the rest.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{AUTHORIZATION, CACHE_CONTROL, COOKIE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::Response;

use super::problem::Problem;
use super::readers::LocalReaders;
use crate::config::Invalid;
use crate::types::Digest;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const COOKIE_ATTRIBUTES: &str = "Path=/; HttpOnly; SameSite=Lax";

/// Where to listen, and whom to let in.
#[derive(Debug)]
pub struct Access {
    pub host: String,
    pub port: u16,
    pub token: Option<String>,
    /// Names beside `host` that a request's `Host` may give.
    pub other_names: Vec<String>,
}

pub struct Guard {
    /// Secrets are compared by their digests, so that timing a comparison reveals nothing.
    token: Option<Digest>,
    /// Whether other machines can reach the server, so that reading needs the token too.
    is_exposed: bool,
    /// A browser keeps one set of cookies for all of a host's ports, so each viewer names its own.
    cookie_name: String,
    host: String,
    other_names: Vec<Authority>,
}

impl Guard {
    pub fn new(access: Access, address: IpAddr, db: &Path) -> Result<Self, Invalid> {
        let Access { host, token, other_names, .. } = access;
        let token = token.filter(|token| !token.is_empty());
        if let Some(token) = &token
            && !token.bytes().all(|byte| byte.is_ascii_graphic())
        {
            return Err(Invalid::new("the token must be printable ASCII, without spaces"));
        }
        let is_exposed = !address.is_loopback() || !other_names.is_empty();
        if is_exposed && token.is_none() {
            let name = other_names.first().unwrap_or(&host);
            return Err(Invalid::new(format!(
                "serving as {name} lets other machines in, so it needs a token; set \
                 ROLLBOOK_TOKEN to a long random secret"
            )));
        }
        let parse = |name: &String| {
            name.parse::<Authority>().map_err(|_| {
                Invalid::new(format!("--allow-host: `{name}` is not a name like evals.example.org"))
            })
        };
        let other_names = other_names.iter().map(parse).collect::<Result<_, _>>()?;
        let token = token.map(|token| Digest::of(token.as_bytes()));
        let file = Digest::of(db.as_os_str().as_encoded_bytes());
        let cookie_name = format!("rollbook-{}", token.map_or(file, |token| token.then(file)));
        Ok(Self { token, is_exposed, cookie_name, host, other_names })
    }

    /// A `Set-Cookie` value that lets a browser read, and under `--edit` send forms, if `token` is right.
    pub fn cookie_for(&self, token: &str) -> Option<String> {
        let cookie = self.cookie().filter(|_| self.is_token(token))?;
        Some(format!("{cookie}; {COOKIE_ATTRIBUTES}"))
    }

    /// A `Set-Cookie` value that undoes [`Self::cookie_for`].
    pub fn expired_cookie(&self) -> String {
        format!("{}=; Max-Age=0; {COOKIE_ATTRIBUTES}", self.cookie_name)
    }

    pub fn has_cookie(&self, headers: &HeaderMap) -> bool {
        let expected = self.cookie().map(|cookie| Digest::of(cookie.as_bytes()));
        let lines = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes);
        let mut cookies = lines.flat_map(|line| line.split(|&byte| byte == b';'));
        cookies.any(|cookie| Some(Digest::of(cookie.trim_ascii())) == expected)
    }

    pub fn needs_token(&self) -> bool {
        self.token.is_some()
    }

    pub fn is_signed_in(&self, headers: &HeaderMap) -> bool {
        self.has_token(headers) || self.has_cookie(headers)
    }

    /// Writing needs the token in a header. The cookie is not enough.
    pub fn check_write(&self, headers: &HeaderMap) -> Result<(), Problem> {
        if self.token.is_none() {
            let message = "this server is read-only; start it with ROLLBOOK_TOKEN set to write";
            return Err(Problem::new(StatusCode::FORBIDDEN, message));
        }
        if !self.has_token(headers) {
            let message = "writing needs the server's token, as `Authorization: Bearer TOKEN`";
            return Err(Problem::new(StatusCode::UNAUTHORIZED, message));
        }
        Ok(())
    }

    fn cookie(&self) -> Option<String> {
        Some(format!("{}={}", self.cookie_name, self.token?.then(Digest::of(b"read"))))
    }

    fn is_token(&self, given: &str) -> bool {
        self.token == Some(Digest::of(given.as_bytes()))
    }

    fn has_token(&self, headers: &HeaderMap) -> bool {
        let given = text(headers, AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
        given.is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case("bearer") && self.is_token(token.trim())
        })
    }

    /// Any port will do, as a tunnel changes it.
    fn accepts_host(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        match authority.host().trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => address.is_loopback() || self.is_exposed,
            Err(_) => {
                let others = self.other_names.iter().map(Authority::host);
                let mut names = others.chain(["localhost", &self.host]);
                names.any(|name| name.eq_ignore_ascii_case(authority.host()))
            }
        }
    }

    /// Whether a page at `origin` is one of this server's. A proxy may have dropped the port from
    /// `host`, or put the server's own address there. `site` is the browser's word on the matter,
    /// which it gives only over HTTPS and on loopback.
    fn is_own_origin(&self, origin: &Authority, host: &Authority, site: Option<&str>) -> bool {
        if origin == host {
            return true;
        }
        if let Some(site) = site {
            return site == "same-origin" && self.accepts_host(origin.as_str());
        }
        let is_alike = |name: &Authority| name.host().eq_ignore_ascii_case(origin.host());
        let is_neighbour = is_alike(host) && host.port().is_some();
        let is_allowed =
            |name: &Authority| name == origin || (is_alike(name) && name.port().is_none());
        !is_neighbour && self.other_names.iter().any(is_allowed)
    }
}

/// Lets in whoever has the token, and on loopback whoever could open the file.
pub async fn require_reader(
    State((guard, readers)): State<(Arc<Guard>, Arc<LocalReaders>)>,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    if guard.is_signed_in(request.headers()) || (!guard.is_exposed && readers.include(client).await)
    {
        return Ok(next.run(request).await);
    }
    if guard.token.is_none() {
        let message = "this database is private, and you are not known to be its owner; to share \
                       it, start the server with ROLLBOOK_TOKEN set";
        return Err(Problem::new(StatusCode::FORBIDDEN, message));
    }
    let message = "this server needs its token; programs send `Authorization: Bearer TOKEN`";
    Err(Problem::new(StatusCode::UNAUTHORIZED, message))
}

pub async fn refuse_other_sites(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let headers = request.headers();
    let header = |name| text(headers, name);
    let host = header("host").unwrap_or_default();
    if !guard.accepts_host(host) {
        let message = format!("this server is not called `{host}`; add that with --allow-host");
        return Err(Problem::new(StatusCode::FORBIDDEN, message));
    }
    let site = header("sec-fetch-site");
    let is_own = |origin: &HeaderValue| {
        let origin = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
        match (origin.map(|(_, name)| name.parse()), host.parse()) {
            (Some(Ok(origin)), Ok(host)) => guard.is_own_origin(&origin, &host, site),
            _ => false,
        }
    };
    // A picture or a script is fetched without an `Origin`. Following a link here is fine.
    let is_embedded = matches!(site, Some("cross-site" | "same-site"))
        && header("sec-fetch-dest") != Some("document");
    if is_embedded || !headers.get("origin").is_none_or(is_own) {
        return Err(Problem::new(StatusCode::FORBIDDEN, "other sites may not call this server"));
    }
    Ok(next.run(request).await)
}

/// Restricts a browser to this server's own scripts, styles and pictures.
pub async fn add_security_headers(mut response: Response) -> Response {
    let headers = response.headers_mut();
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("x-content-type-options", "nosniff"),
        ("x-dns-prefetch-control", "off"),
        ("referrer-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
    ] {
        headers.insert(name, HeaderValue::from_static(value));
    }
    headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("private, no-cache"));
    response
}

fn text<'h>(headers: &'h HeaderMap, name: &str) -> Option<&'h str> {
    headers.get(name)?.to_str().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guard(host: &str, token: Option<&str>) -> Result<Guard, Invalid> {
        let token = token.map(str::to_owned);
        let access = Access { host: host.into(), port: 0, token, other_names: Vec::new() };
        Guard::new(access, host.parse().unwrap(), Path::new("rollbook.db"))
    }

    #[test]
    fn a_local_server_answers_only_to_local_names() {
        let local = guard("127.0.0.1", None).unwrap();
        for host in ["localhost:9000", "LOCALHOST", "127.0.0.1:7411", "[::1]:7411"] {
            assert!(local.accepts_host(host), "{host}");
        }
        for host in ["", "example.org", "localhost.example.org", "127.0.0.1.example.org", "0.0.0.0"]
        {
            assert!(!local.accepts_host(host), "{host}");
        }
    }

    #[test]
    fn another_address_needs_a_token_that_is_not_empty() {
        assert!(guard("0.0.0.0", None).is_err() && guard("::", Some("")).is_err());
        let exposed = guard("0.0.0.0", Some("secret")).unwrap();
        assert!(exposed.is_exposed && exposed.accepts_host("192.0.2.1:7411"));
        assert!(!exposed.accepts_host("example.org"));
    }
}
