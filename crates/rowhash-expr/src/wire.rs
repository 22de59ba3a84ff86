//! An expression as it is sent to another node: a flat list, so that no depth can overflow the stack.

use std::borrow::Cow;
use std::sync::Arc;

use rowhash_core::{Attributes, DataType};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Expr, Op};

/// It comes before its arguments, of which the last comes first.
#[derive(Serialize, Deserialize)]
struct Node<'a> {
    op: Cow<'a, Op>,
    arg_count: usize,
    data_type: DataType,
    attributes: Option<Arc<Attributes>>,
}

impl Serialize for Expr {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut nodes, mut pending) = (Vec::new(), vec![self]);
        while let Some(Self { op, args, data_type, attributes }) = pending.pop() {
            let (op, attributes) = (Cow::Borrowed(op), attributes.clone());
            nodes.push(Node { op, arg_count: args.len(), data_type: *data_type, attributes });
            pending.extend(args);
        }
        nodes.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Expr {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let malformed = || D::Error::custom("an expression lacks an argument");
        let mut made = Vec::new();
        for Node { op, arg_count, data_type, attributes } in Vec::deserialize(deserializer)?.into_iter().rev()
        {
            let args = made.split_off(made.len().checked_sub(arg_count).ok_or_else(malformed)?);
            made.push(Self { op: op.into_owned(), args, data_type, attributes });
        }
        made.pop().ok_or_else(malformed)
    }
}
