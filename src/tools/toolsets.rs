//! All the toolsets of a run, from starting their servers to stopping them.

use std::sync::Arc;

use futures_util::future::{join_all, try_join_all};

use super::context::ToolContext;
use super::error::failure;
use super::settings::{Source, Toolset};
use super::toolbox::{NamedTools, Tool, Toolbox};
use crate::config::{Invalid, Table};
use crate::hooks::{Hooks, State};
use crate::runtime::Workspace;
use crate::types::{Failure, Task};

/// The taskset's `[tools.NAME]` tables.
pub struct Toolsets(Vec<LazyToolset>);

/// A toolset whose tools are listed when they are first needed.
struct LazyToolset {
    toolset: Arc<Toolset>,
    /// The tools that all agent runs share, once started.
    shared_tools: tokio::sync::OnceCell<Vec<Arc<Tool>>>,
}

impl Toolsets {
    pub fn from_config(tools: &Table, hooks: &Hooks) -> Result<Self, Invalid> {
        let lazy = |name: String| {
            let toolset = Arc::new(Toolset::from_config(tools, name, hooks)?);
            Ok(LazyToolset { toolset, shared_tools: tokio::sync::OnceCell::new() })
        };
        tools.names().into_iter().map(lazy).collect::<Result<_, _>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Valid after [`Hooks::check`].
    pub fn needs_runtime(&self) -> bool {
        self.0.iter().any(|lazy| match &lazy.toolset.source {
            Source::Functions(hooks) => hooks.iter().any(|hook| hook.wants("runtime")),
            Source::Server(server) => server.is_colocated(),
        })
    }

    /// Starts the shared servers and tries the others that need no runtime, so that one which is
    /// broken is found before any model call is paid for. Call it after [`Hooks::check`].
    pub async fn start(&self) -> Result<(), Invalid> {
        let testable = self.0.iter().filter(|lazy| !lazy.toolset.is_colocated());
        let lists = try_join_all(testable.map(|lazy| async {
            lazy.tools(None).await.map_err(|failure| lazy.toolset.invalid(failure.message))
        }));
        NamedTools::new(lists.await?).map(drop).map_err(Invalid::new)
    }

    /// Gives the shared servers a moment to end by themselves, and then kills them.
    pub async fn stop(&self) {
        let tools = self.0.iter().filter_map(|lazy| lazy.shared_tools.get()?.first());
        join_all(tools.map(|tool| tool.stop_server())).await;
    }

    /// The tools of one agent run. Its own servers end when the toolbox is dropped.
    pub async fn open(
        &self,
        task: &Arc<Task>,
        workspace: &Workspace,
        state: &State,
    ) -> Result<Toolbox, Failure> {
        if self.is_empty() {
            return Ok(Toolbox::default());
        }
        let lists = try_join_all(self.0.iter().map(|lazy| async {
            lazy.tools(Some(workspace)).await.map_err(|failure| lazy.toolset.locate(failure))
        }));
        let named = NamedTools::new(Box::pin(lists).await?).map_err(failure)?;
        let (task, workspace, state) = (task.clone(), workspace.clone(), state.clone());
        Ok(Toolbox::new(named, ToolContext { task, workspace, state }))
    }
}

impl LazyToolset {
    async fn tools(&self, workspace: Option<&Workspace>) -> Result<Vec<Arc<Tool>>, Failure> {
        let list = || Tool::list(&self.toolset, workspace);
        match &self.toolset.source {
            Source::Server(server) if !server.is_shared => list().await,
            _ => self.shared_tools.get_or_try_init(list).await.cloned(),
        }
    }
}
