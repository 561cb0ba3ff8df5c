"""The JavaScript engine: QuickJS in WebAssembly, `core/` for the event loop and process, and `lib/` on top."""
