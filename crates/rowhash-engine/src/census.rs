//! What one node asks of another.

crate::remote::requests!(Census:);
