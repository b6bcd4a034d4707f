use axum::Router;
use axum::routing::get;
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::{Fixture, sh};
use crate::runtime::tasks::background;

/// A server on the host's loopback that answers `body`.
async fn serve(body: &'static str) -> (u16, AbortOnDropHandle<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let router = Router::new().route("/", get(move || async move { body }));
    (port, background(async { axum::serve(listener, router).await.unwrap() }))
}

pub async fn a_host_port_is_reached(fixture: &Fixture) {
    let (port, _server) = serve("gateway").await;
    let is_isolated = fixture.runtimes(json!({})).is_isolated();
    let workspace = fixture.workspace(json!({"allow": is_isolated.then_some([""; 0])}), json!({}));
    workspace.restrict_network().await.unwrap();
    let runtime = workspace.runtime().await.unwrap();
    let url = runtime.expose_host_port(port).await.unwrap();
    assert_eq!(runtime.expose_host_port(port).await.unwrap(), url);
    if is_isolated {
        assert_eq!(sh(runtime, &format!("busybox wget -Y off -qO- {url}")).await, "gateway");
    } else {
        assert_eq!(url, format!("http://127.0.0.1:{port}"));
    }
}

#[cfg(feature = "interop")]
pub async fn a_server_inside_is_private_and_lasts(fixture: &Fixture) {
    let workspaces = [fixture.plain(), fixture.plain()];
    for (workspace, name) in workspaces.iter().zip(["a", "b"]) {
        let start = format!("echo {name} > index.html; busybox httpd -p 127.0.0.1:8000");
        sh(workspace.runtime().await.unwrap(), &start).await;
    }
    for (workspace, name) in workspaces.iter().zip(["a", "b"]) {
        let fetch = "busybox wget -Y off -qO- http://127.0.0.1:8000/";
        assert_eq!(sh(workspace.runtime().await.unwrap(), fetch).await, name);
    }
}

#[cfg(feature = "interop")]
pub async fn the_policy_holds_from_the_end_of_setup(fixture: &Fixture) {
    use tokio::io::AsyncReadExt;

    use crate::runtime::Command;

    let servers = [serve("both").await, serve("user").await, serve("task").await];
    let [both, user, task] = servers.each_ref().map(|(port, _)| format!("127.0.0.1:{port}"));
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let held = silent.local_addr().unwrap();
    let role = json!({"allow": [both, user, held.to_string()]});
    let workspace = fixture.workspace(role, json!({"network_allow": [both, task]}));
    let runtime = workspace.runtime().await.unwrap();
    let reachable = async || {
        let fetch = |proxy| {
            format!(
                "for at in {both} {user} {task}; do busybox wget -Y {proxy} -qO- http://$at; done; :"
            )
        };
        let through_proxy = sh(runtime, &fetch("on")).await;
        assert_eq!(sh(runtime, &fetch("off")).await, through_proxy);
        through_proxy
    };

    assert_eq!(reachable().await, "bothuser");
    let linger = Command::new(["busybox", "nc", "127.0.0.1", &held.port().to_string()]);
    let _client = runtime.spawn(linger).await.unwrap();
    let (mut from_setup, _) = silent.accept().await.unwrap();

    workspace.restrict_network().await.unwrap();
    assert_eq!(from_setup.read(&mut [0]).await.unwrap(), 0);
    assert_eq!(reachable().await, "both");
    let refusal = sh(runtime, &format!("busybox wget -qO- http://{user} 2>&1; :")).await;
    assert!(refusal.contains("403 Blocked by the sandbox's network policy"), "{refusal}");

    workspace.open_network().await.unwrap();
    assert_eq!(reachable().await, "bothuser");
}
