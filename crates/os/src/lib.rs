//! What manyshake needs from the operating system.
