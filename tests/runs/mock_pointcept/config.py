data = {"test": {"data_root": "data/scannet", "split": "val"}}
