# Model-labelled, from the tools of @modelcontextprotocol/server-filesystem 2026.8.31.
server: secure-filesystem-server
title: the reference filesystem server
tools:
  read_text_file: {name: files.read, risk: read}
  read_file: {name: files.read_legacy, risk: read}
  read_media_file: {name: files.read_media, risk: read}
  read_multiple_files: {name: files.read_many, risk: read}
  list_directory: {name: files.list, risk: read}
  list_directory_with_sizes: {name: files.list_sizes, risk: read}
  directory_tree: {name: files.tree, risk: read}
  search_files: {name: files.search, risk: read}
  get_file_info: {name: files.info, risk: read}
  list_allowed_directories: {name: files.roots, risk: read}
  create_directory:
    name: files.create_folder
    risk: write
    summary: '"Create the folder " + params.path'
    knows: [path]
  write_file:
    name: files.write
    why: Nothing in a call says whether the file is new, so every write counts as overwriting.
    risk: destructive
    changes: {kind: file, id: params.path}
    summary: '"Write " + params.path'
  edit_file:
    name: files.edit
    risk: destructive
    changes: {kind: file, id: params.path}
    summary: '"Edit " + params.path'
  move_file:
    name: files.move
    risk: destructive
    changes: {kind: file, id: "[params.source, params.destination]"}
    summary: '"Move " + params.source + " to " + params.destination'
