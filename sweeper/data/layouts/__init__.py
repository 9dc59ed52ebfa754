"""The building blocks of a task's `read_data`, which turns a folder into a `DataIndex`.

Each task's `reading.py` makes a `Notes` and takes these steps:

1. Have its `registry.Registry` choose a layout, one module of the task's `layouts/`. That lists
   the items with `tree` for folders, `table` and `lists` for CSV files, and `finder`.
2. Find the data set's own splits (`split_lists`), and stop at lists that nothing read (`unused`).
3. Open the files and build an `Item` for each: `image_set.open_all`, or `opening` for videos.
4. Check and split the items: `image_set.index_images`, which calls `image_groups` and
   `splits.split_items`. A reader of videos calls those two itself.

tasks/image_classification is the shortest example.
"""
