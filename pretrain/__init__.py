"""The encode stage and the pretrain stage. Start reading at `train.py`."""
