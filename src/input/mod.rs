//! Turns the bytes of a file into text and JSON.
