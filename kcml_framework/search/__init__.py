"""From queries, documents and judgements to an adapter and an encoder."""
