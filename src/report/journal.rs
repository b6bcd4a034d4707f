//! Rebuilds the traces of an episode that never finished, as far as its journal goes.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;

use crate::store::{Attempt, Images, JournaledCall, Reader, StoreError};
use crate::types::{Message, MessageId, Node, Purpose, Trace};

pub(super) fn traces(
    reader: &Reader,
    attempt: &Attempt,
    images: Images,
) -> Result<Vec<Trace>, StoreError> {
    let mut graphs = IndexMap::new();
    for entry in reader.journal(attempt)? {
        let graph = graphs.entry(entry.trace.clone()).or_insert_with(|| Graph::starting(&entry));
        graph.add_call(reader, entry, images)?;
    }
    Ok(graphs.into_values().map(|graph| graph.trace).collect())
}

struct Graph {
    trace: Trace,
    /// The newest node of each stored message, and the newest child of each node.
    nodes: HashMap<MessageId, usize>,
    children: HashMap<Option<usize>, usize>,
}

impl Graph {
    fn starting(entry: &JournaledCall) -> Self {
        let mut trace = Trace::new(entry.trace.clone(), &entry.agent_run.agent);
        trace.started_at = entry.call.started_at;
        trace.model = Some(entry.call.model.clone());
        Self { trace, nodes: HashMap::new(), children: HashMap::new() }
    }

    fn add_call(
        &mut self,
        reader: &Reader,
        JournaledCall { parent, stored_ids, mut call, .. }: JournaledCall,
        images: Images,
    ) -> Result<(), StoreError> {
        call.reply = stored_ids.reply.map(|reply| reader.message(reply, images)).transpose()?;
        if call.purpose == Purpose::Agent {
            let mut last = parent.and_then(|parent| self.nodes.get(&parent).copied());
            for sent in stored_ids.sent {
                last = Some(self.add(last, sent, reader.message(sent, images)?, false));
            }
            if let (Some(id), Some(reply)) = (stored_ids.reply, call.reply.clone()) {
                last = Some(self.add(last, id, reply, true));
                call.node = last;
            }
            for tool in reader.journaled_tools(stored_ids.call)? {
                last =
                    Some(self.add(last, tool.stored, reader.message(tool.stored, images)?, false));
            }
        }
        self.trace.calls.push(call);
        Ok(())
    }

    /// A request that is tried again sends its messages again; they stay one node each.
    fn add(
        &mut self,
        parent: Option<usize>,
        id: MessageId,
        message: Arc<Message>,
        sampled: bool,
    ) -> usize {
        let nodes = &mut self.trace.nodes;
        let same =
            self.children.get(&parent).filter(|&&at| !sampled && nodes[at].message == message);
        let at = same.copied().unwrap_or_else(|| {
            nodes.push(Node::new(parent, message, sampled));
            nodes.len() - 1
        });
        self.children.insert(parent, at);
        self.nodes.insert(id, at);
        at
    }
}
