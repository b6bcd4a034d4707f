//! A trace's messages as a tree. A request is matched against it from the root, and only what is
//! new is added, so a conversation that grows is one branch and one that is rewritten forks.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use crate::types::{Content, Digest, Message, MessageId, MessageRole, Node, Part};

#[derive(Debug, Default)]
pub struct Graph {
    nodes: Vec<Node>,
    /// For each node, the digest of the whole conversation down to it.
    chains: Vec<Digest>,
    by_chain: HashMap<Digest, usize>,
    /// Replies that call tools, by what precedes them and their calls' ids. Some programs send one
    /// back with defaults filled into its arguments, and it is still that reply.
    by_call_ids: HashMap<Digest, usize>,
    /// The latest request and its reply. A harness in this process sends the very same messages
    /// again, and they are recognised by address without being hashed.
    recent: Vec<usize>,
    /// Tool results that are in the store, but not yet part of a request.
    expected: Vec<(Arc<Message>, MessageId)>,
}

/// Where a request ends in the graph.
#[derive(Debug)]
pub struct RequestEnd {
    pub node: Option<usize>,
    pub chain: Digest,
    /// The last message of the request that is stored, and the nodes that follow it.
    pub stored: Option<MessageId>,
    pub unstored: Vec<usize>,
}

impl Graph {
    pub fn add_request(&mut self, messages: &[Arc<Message>]) -> RequestEnd {
        let pairs = self.recent.iter().map(|&node| &self.nodes[node].message).zip(messages);
        let known = pairs.take_while(|(known, sent)| Arc::ptr_eq(known, sent)).count();
        self.recent.truncate(known);
        for message in &messages[known..] {
            let parent = self.recent.last().copied();
            let chain = self.chain(parent).then(digest(message));
            let by_call_ids = || self.by_call_ids.get(&self.chain(parent).then(call_ids(message)?));
            let node =
                self.by_chain.get(&chain).or_else(by_call_ids).copied().unwrap_or_else(|| {
                    let at =
                        self.expected.iter().position(|(known, _)| Arc::ptr_eq(known, message));
                    let stored = at.map(|at| self.expected.swap_remove(at).1);
                    self.push(Node { stored, ..Node::new(parent, message.clone(), false) }, chain)
                });
            self.recent.push(node);
        }
        let last_stored = self.recent.iter().rposition(|&node| self.nodes[node].stored.is_some());
        let node = self.recent.last().copied();
        RequestEnd {
            node,
            chain: self.chain(node),
            stored: last_stored.and_then(|at| self.nodes[self.recent[at]].stored),
            unstored: self.recent[last_stored.map_or(0, |at| at + 1)..].to_vec(),
        }
    }

    /// A reply is always a new node, even if it repeats an earlier one.
    pub fn add_reply(
        &mut self,
        end: &RequestEnd,
        reply: Arc<Message>,
        stored: Option<MessageId>,
    ) -> usize {
        let (chain, ids) = (end.chain.then(digest(&reply)), call_ids(&reply));
        let node = self.push(Node { stored, ..Node::new(end.node, reply, true) }, chain);
        self.by_call_ids.extend(ids.map(|ids| (end.chain.then(ids), node)));
        if self.recent.last().copied() == end.node {
            self.recent.push(node);
        }
        node
    }

    pub fn note_stored(&mut self, message: Arc<Message>, stored: MessageId) {
        self.expected.push((message, stored));
    }

    pub fn mark_stored(&mut self, nodes: &[usize], ids: &[MessageId]) {
        // Both lists end at the request's last message; in a replay they can start apart.
        for (&node, &id) in nodes.iter().rev().zip(ids.iter().rev()) {
            self.nodes[node].stored.get_or_insert(id);
        }
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    fn chain(&self, node: Option<usize>) -> Digest {
        node.map(|node| self.chains[node]).unwrap_or_default()
    }

    fn push(&mut self, node: Node, chain: Digest) -> usize {
        self.by_chain.insert(chain, self.nodes.len());
        self.chains.push(chain);
        self.nodes.push(node);
        self.nodes.len() - 1
    }
}

/// Leaves out what programs change when they send a history back: how text is split into parts,
/// the spacing of arguments, space around a reply, and its reasoning.
pub fn digest(message: &Message) -> Digest {
    let text = message.text();
    let text = if message.role == MessageRole::Assistant { text.trim() } else { &text };
    let arguments: Vec<_> =
        message.tool_calls.iter().map(|call| canonical(&call.arguments)).collect();
    let parts = match &message.content {
        Content::Parts(parts) => parts.as_slice(),
        Content::Text(_) => &[],
    };
    let images = parts.iter().filter_map(|part| match part {
        Part::Image { url } => Some(url.as_str()),
        Part::Text { .. } => None,
    });
    let calls = message.tool_calls.iter().zip(&arguments);
    let calls = calls.flat_map(|(call, arguments)| [&*call.id, &*call.name, arguments]);
    let head = [message.role.as_str(), text, message.tool_call_id.as_deref().unwrap_or_default()];
    Digest::of_fields(head.into_iter().chain(images).chain(calls).map(str::as_bytes))
}

fn call_ids(message: &Message) -> Option<Digest> {
    let text = (!message.tool_calls.is_empty()).then(|| message.text())?;
    let calls = message.tool_calls.iter().flat_map(|call| [&*call.id, &*call.name]);
    Some(Digest::of_fields([text.trim()].into_iter().chain(calls).map(str::as_bytes)))
}

fn canonical(arguments: &str) -> String {
    match serde_json::from_str::<Value>(arguments) {
        Ok(mut value) => {
            value.sort_all_objects();
            value.to_string()
        }
        Err(_) if arguments.trim().is_empty() => "{}".to_owned(),
        Err(_) => arguments.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::ToolCall;

    fn turn(graph: &mut Graph, request: &[&Message], reply: &Message) {
        let request: Vec<_> = request.iter().map(|&message| Arc::new(message.clone())).collect();
        let end = graph.add_request(&request);
        graph.add_reply(&end, Arc::new(reply.clone()), None);
    }

    fn parents(graph: &Graph) -> Vec<Option<usize>> {
        graph.nodes().iter().map(|node| node.parent).collect()
    }

    #[test]
    fn a_growing_history_is_one_branch_and_a_new_question_forks() {
        let [system, user, other] =
            [(MessageRole::System, "s"), (MessageRole::User, "u"), (MessageRole::User, "v")]
                .map(|(role, text)| Message::new(role, text));
        let (reply, tool) =
            (Message::new(MessageRole::Assistant, "a"), Message::new(MessageRole::Tool, "t"));
        let mut graph = Graph::default();
        turn(&mut graph, &[&system, &user], &reply);
        turn(&mut graph, &[&system, &user, &reply, &tool], &reply);
        turn(&mut graph, &[&system, &other], &reply);
        assert_eq!(parents(&graph), [None, Some(0), Some(1), Some(2), Some(3), Some(0), Some(5)]);
    }

    #[test]
    fn a_reply_is_recognised_however_it_is_sent_back() {
        let calling = |content: Content, arguments: &str| {
            let call = ToolCall { id: "1".into(), name: "f".into(), arguments: arguments.into() };
            Message { tool_calls: vec![call], ..Message::new(MessageRole::Assistant, content) }
        };
        let mut sampled = calling("on it\n".into(), r#"{"a": 1, "b": 2}"#);
        sampled.reasoning = Some("hmm".into());
        let parts = Content::Parts(vec![Part::Text { text: "on it".into() }]);
        assert_eq!(digest(&sampled), digest(&calling(parts, r#"{"b":2,"a":1}"#)));
        assert_ne!(digest(&sampled), digest(&calling("on it".into(), r#"{"b":3,"a":1}"#)));

        let (question, mut graph) = (Message::new(MessageRole::User, "u"), Graph::default());
        let by_call_ids = calling("on it".into(), r#"{"a": 1, "b": 2, "all": false}"#);
        turn(&mut graph, &[&question], &sampled);
        turn(&mut graph, &[&question, &by_call_ids], &sampled);
        assert_eq!(parents(&graph), [None, Some(0), Some(1)]);
    }
}
