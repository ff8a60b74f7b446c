"""Getting at a log: files, data frames and warehouse tables, each as typed columns that stay where they are."""
