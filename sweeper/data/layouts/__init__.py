"""The building blocks of a task's `read_data`, which turns a folder into a `DataIndex`.

Each task's `reading.py` makes a `Notes` and takes these steps, and says where a new layout goes:

1. List the files: `tree` for folders, or `table` and then `lists` for CSV files.
2. Match label files to images: `finder`. Apply the class options: `class_choice`.
3. Find the data set's own splits: `split_lists`, and then `splits.assign_splits`.
4. Open the files and build an `Item` for each: `image_set.open_all`, or `opening` for videos.
5. Check and split the items: `image_set.index_images`, which calls `image_groups` and
   `splits.split_items`. A reader of videos calls those two itself.

`read_images` in tasks/image_classification/reading.py is the shortest example.
"""
