"""`ltr finetune`: tuning a neural model on clicks and judgments, and letting the gate judge it."""
