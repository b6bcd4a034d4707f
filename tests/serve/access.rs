//! Signing in and out, and reaching the server through a proxy.

use super::TOKEN;
use crate::support::{Project, Viewer};

const FORM: &str = "Content-Type: application/x-www-form-urlencoded";
const BROWSER: &str = "Accept: text/html,application/xhtml+xml,*/*;q=0.8";

#[test]
fn a_browser_that_follows_a_download_link_is_offered_the_login_and_a_program_gets_json() {
    let project = Project::new();
    let viewer = Viewer::start(&project, "--allow-host evals.test --token secret");
    let download = "GET /api/views/episodes?format=csv";
    let page = viewer.send(download, &[BROWSER], "");
    assert_eq!(page.status, 401);
    assert!(page.text().contains(r#"name="target" value="/api/views/episodes?format=csv""#));
    assert_eq!(viewer.send(download, &["Accept: */*"], "").json()["error"]["status"], 401);
    assert!(!viewer.send("GET /", &[TOKEN], "").text().contains("Sign out"));
}

#[test]
fn a_proxy_on_another_port_can_sign_in_and_other_origins_cannot() {
    let project = Project::new();
    let flags = "--allow-host evals.test --allow-host pinned.test:8443 --token secret";
    let viewer = Viewer::start(&project, flags);
    for (host, origin, site, status) in [
        // The proxy passes `Host` on whole, drops its port, or sends the server's own address.
        ("evals.test:8443", "https://evals.test:8443", None, 303),
        ("evals.test", "http://evals.test:8080", None, 303),
        ("127.0.0.1:7411", "http://evals.test:8080", None, 303),
        ("127.0.0.1:7411", "http://localhost:8080", Some("same-origin"), 303),
        ("pinned.test", "https://pinned.test:8443", None, 303),
        ("pinned.test", "https://pinned.test:9000", None, 403),
        ("evals.test:8443", "https://evals.test:9000", None, 403),
        ("evals.test", "https://evals.test:9000", Some("same-site"), 403),
        ("127.0.0.1:7411", "http://localhost:8080", None, 403),
        ("127.0.0.1:7411", "http://other.test", Some("same-origin"), 403),
        ("evals.test", "null", None, 403),
    ] {
        let (host, origin) = (format!("Host: {host}"), format!("Origin: {origin}"));
        let site = site.map(|site| format!("Sec-Fetch-Site: {site}"));
        let mut headers = vec![FORM, "Sec-Fetch-Dest: document", &host, &origin];
        headers.extend(site.as_deref());
        let answer = viewer.send("POST /login", &headers, "token=secret&target=/");
        assert_eq!(answer.status, status, "{headers:?}");
    }
}
