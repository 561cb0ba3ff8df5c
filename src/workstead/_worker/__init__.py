"""What runs inside an isolate worker process. It imports little, since every `workstead exec` waits for it."""
