//! The HTTP proxy that is the only way out of a sandbox with no network of its own.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, UnixStream};
use tokio::sync::watch;
use url::Url;

use super::policy::{self, NetworkPolicy};

const MAX_HEAD_BYTES: u64 = 64 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Proxy {
    policy: Arc<NetworkPolicy>,
    /// Whether the policy is in force.
    restricted: watch::Receiver<bool>,
}

/// A connection towards a host, which stands while the policy allows it.
struct Route {
    stream: TcpStream,
    /// The header that the host's own proxy wants, if the stream is to that proxy.
    upstream: Option<String>,
    is_allowed: bool,
}

impl Proxy {
    pub fn new(policy: NetworkPolicy, restricted: watch::Receiver<bool>) -> Self {
        Self { policy: Arc::new(policy), restricted }
    }

    pub fn granted_ports(&self) -> Vec<(String, u16)> {
        self.policy.granted_ports()
    }

    /// Joins a connection to one fixed host.
    pub async fn forward(self, inside: UnixStream, host: String, port: u16) -> io::Result<()> {
        let route = self.connect(&host, port, "http").await?;
        self.join(inside, route).await
    }

    /// Serves one tunnel or one plain request.
    pub async fn serve(self, inside: UnixStream) -> io::Result<()> {
        let mut inside = BufReader::new(inside);
        let error = match self.open(&mut inside).await {
            Ok(route) => return self.join(inside, route).await,
            Err(error) => error,
        };
        let status = match error.kind() {
            io::ErrorKind::InvalidInput => "400 Bad Request",
            io::ErrorKind::PermissionDenied => "403 Blocked by the sandbox's network policy",
            _ => "502 Bad Gateway",
        };
        let body = format!("{error}\n");
        let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n", body.len());
        inside.write_all(format!("{head}Connection: close\r\n\r\n{body}").as_bytes()).await
    }

    async fn open(&self, inside: &mut BufReader<UnixStream>) -> io::Result<Route> {
        let malformed = || io::Error::new(io::ErrorKind::InvalidInput, "not a proxy request");
        let head = read_head(inside).await?.ok_or_else(malformed)?;
        let words: Vec<_> = head.first().ok_or_else(malformed)?.split(' ').collect();
        let [method, target, version] = words[..] else { return Err(malformed()) };
        let is_tunnel = method == "CONNECT";
        let url =
            if is_tunnel { Url::parse(&format!("https://{target}")) } else { Url::parse(target) };
        let url =
            url.ok().filter(|url| is_tunnel || url.scheme() == "http").ok_or_else(malformed)?;
        let (host, port) = url.host_str().zip(url.port_or_known_default()).ok_or_else(malformed)?;
        let mut route = self.connect(&policy::normalize_host(host), port, url.scheme()).await?;

        let authority = &url[url::Position::BeforeHost..url::Position::AfterPort];
        let path = &url[url::Position::BeforePath..url::Position::AfterQuery];
        let mut request = match (&route.upstream, is_tunnel) {
            (None, true) => {
                inside.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
                return Ok(route);
            }
            (None, false) => format!("{method} {path} {version}\r\n"),
            (Some(login), true) => format!("CONNECT {host}:{port} {version}\r\n{login}"),
            (Some(login), false) => {
                format!("{method} http://{authority}{path} {version}\r\n{login}")
            }
        };
        // Only this request's host was checked, so the connection must carry no other.
        request += &format!("Host: {authority}\r\n");
        request += if is_tunnel { "" } else { "Connection: close\r\n" };
        for line in &head[1..] {
            let name = line.split(':').next().unwrap_or_default().trim().to_ascii_lowercase();
            if !matches!(&*name, "host" | "connection" | "keep-alive")
                && !name.starts_with("proxy-")
            {
                request += &format!("{line}\r\n");
            }
        }
        route.stream.write_all(format!("{request}\r\n").as_bytes()).await?;
        Ok(route)
    }

    async fn connect(&self, host: &str, port: u16, scheme: &str) -> io::Result<Route> {
        let refused =
            |why| io::Error::new(io::ErrorKind::PermissionDenied, format!("{host}:{port} {why}"));
        let is_restricted = *self.restricted.borrow();
        let mut is_allowed = self.policy.allows(host, port);
        // Before the look-up, which would itself carry a name out.
        if is_restricted && !is_allowed {
            return Err(refused("is not allowed"));
        }
        let resolved =
            tokio::net::lookup_host((host, port)).await.map(Vec::<SocketAddr>::from_iter);
        let addresses = resolved.as_deref().unwrap_or_default();
        let is_local = addresses.iter().any(|address| policy::is_local(address.ip()));
        if is_local && !self.policy.grants(host, port) {
            return Err(refused("is the host machine, and the runtime's `allow` does not name it"));
        }
        is_allowed &= !addresses.iter().any(|it| self.policy.blocks(&it.ip().to_string(), port));
        if is_restricted && !is_allowed {
            return Err(refused("has a blocked address"));
        }
        let upstream =
            upstream(scheme, host, |name| std::env::var(name).ok()).filter(|_| !is_local);
        let connect = async {
            match &upstream {
                Some((address, _)) => TcpStream::connect(address).await,
                None => TcpStream::connect(&resolved?[..]).await,
            }
        };
        let stream = tokio::time::timeout(CONNECT_TIMEOUT, connect).await??;
        stream.set_nodelay(true)?;
        Ok(Route { stream, upstream: upstream.map(|(_, login)| login), is_allowed })
    }

    /// A connection that was made during setup is cut when the policy comes into force.
    async fn join(
        mut self,
        mut inside: impl AsyncRead + AsyncWrite + Unpin,
        mut route: Route,
    ) -> io::Result<()> {
        tokio::select! {
            biased;
            _ = self.restricted.wait_for(|&restricted| restricted), if !route.is_allowed => Ok(()),
            copied = tokio::io::copy_bidirectional(&mut inside, &mut route.stream) => copied.map(drop),
        }
    }
}

/// The lines before the first empty one, or `None` if it does not come in time.
async fn read_head(stream: &mut BufReader<UnixStream>) -> io::Result<Option<Vec<String>>> {
    let (mut lines, mut head) = (stream.take(MAX_HEAD_BYTES).lines(), Vec::new());
    while let Some(line) = lines.next_line().await? {
        if line.is_empty() {
            return Ok(Some(head));
        }
        head.push(line);
    }
    Ok(None)
}

/// The address of the proxy that the host itself would use, and the header that logs in to it.
fn upstream(
    scheme: &str,
    host: &str,
    env: impl Fn(&str) -> Option<String>,
) -> Option<(String, String)> {
    let variable = |name: &str| env(name).or_else(|| env(&name.to_uppercase()));
    let is_exempt = |entry: &str| {
        let domain = entry.trim().trim_start_matches(['*', '.']);
        entry == "*" || host == domain || host.ends_with(&format!(".{domain}"))
    };
    if variable("no_proxy").is_some_and(|list| list.split(',').any(is_exempt)) {
        return None;
    }
    let proxy = variable(&format!("{scheme}_proxy"))?;
    let url = Url::parse(&if proxy.contains("://") { proxy } else { format!("http://{proxy}") });
    let url = url.ok().filter(|url| url.scheme() == "http")?;
    let login = url.password().map(|password| {
        let pair: Vec<u8> = percent_decode_str(&format!("{}:{password}", url.username())).collect();
        format!("Proxy-Authorization: Basic {}\r\n", BASE64_STANDARD.encode(pair))
    });
    Some((
        format!("{}:{}", url.host_str()?, url.port_or_known_default()?),
        login.unwrap_or_default(),
    ))
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;
    use crate::runtime::policy::HostRule;

    /// Sends `request` through a proxy that allows only `rule`.
    fn ask(
        rule: &str,
        restricted: &watch::Sender<bool>,
        request: String,
    ) -> impl Future<Output = String> + use<> {
        let policy = NetworkPolicy::new(Some(vec![HostRule::parse(rule).unwrap()]), Vec::new());
        let proxy = Proxy::new(policy, restricted.subscribe());
        async move {
            let (mut client, inside) = UnixStream::pair().unwrap();
            client.write_all(request.as_bytes()).await.unwrap();
            client.shutdown().await.unwrap();
            let mut answer = String::new();
            let _ = tokio::join!(proxy.serve(inside), client.read_to_string(&mut answer));
            answer
        }
    }

    async fn echo(server: &TcpListener) {
        let (mut stream, _) = server.accept().await.unwrap();
        let (mut reader, mut writer) = stream.split();
        tokio::io::copy(&mut reader, &mut writer).await.unwrap();
    }

    #[tokio::test]
    async fn a_plain_request_and_a_tunnel_reach_an_allowed_host() {
        let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (at, on) = (server.local_addr().unwrap().to_string(), watch::Sender::new(true));
        let plain = format!(
            "POST http://{at}/a?b HTTP/1.1\r\nHost: other.test\r\nProxy-Connection: x\r\nA: 1\r\n\r\nhi"
        );
        let (seen, ()) = tokio::join!(ask(&at, &on, plain), echo(&server));
        let expected =
            format!("POST /a?b HTTP/1.1\r\nHost: {at}\r\nConnection: close\r\nA: 1\r\n\r\nhi");
        assert_eq!(seen, expected);

        let tunnel = format!("CONNECT {at} HTTP/1.1\r\n\r\nhello");
        let (seen, ()) = tokio::join!(ask(&at, &on, tunnel), echo(&server));
        assert_eq!(seen, "HTTP/1.1 200 Connection established\r\n\r\nhello");
    }

    #[tokio::test]
    async fn no_wildcard_opens_the_host_machine_even_during_setup() {
        let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, off) = (server.local_addr().unwrap().port(), watch::Sender::new(false));
        for host in ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "2130706433"] {
            let answer = ask("*", &off, format!("CONNECT {host}:{port} HTTP/1.1\r\n\r\n")).await;
            assert!(answer.starts_with("HTTP/1.1 403"), "{host}: {answer}");
        }
        for request in ["GET / HTTP/1.1\r\n\r\n", "\r\n", "CONNECT"] {
            assert!(ask("*", &off, request.into()).await.starts_with("HTTP/1.1 400"), "{request}");
        }
    }

    #[test]
    fn the_hosts_own_proxy_is_used_unless_the_host_is_exempt() {
        let env = |name: &str| match name {
            "HTTPS_PROXY" => Some("http://me:p%40@proxy.test:3128".to_owned()),
            "no_proxy" => Some("localhost, .corp.test".to_owned()),
            _ => None,
        };
        let login = "Proxy-Authorization: Basic bWU6cEA=\r\n";
        assert_eq!(
            upstream("https", "a.test", env),
            Some(("proxy.test:3128".into(), login.into()))
        );
        assert_eq!(upstream("https", "git.corp.test", env), None);
        assert_eq!(upstream("http", "a.test", env), None);
    }
}
