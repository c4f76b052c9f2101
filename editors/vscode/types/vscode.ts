// The part of the editor's API that this extension uses. The official declarations are only on npm, which the build
// does without; `VSCODE_TYPES=FILE scripts/vscode check` checks against them too.

export type Event<T> = (listener: (event: T) => unknown) => Disposable;
export interface Disposable {
  dispose(): unknown;
}
export interface ExtensionContext {
  readonly subscriptions: Disposable[];
  readonly globalStorageUri: Uri;
}
export declare class EventEmitter<T> {
  event: Event<T>;
  fire(data: T): void;
  dispose(): void;
}
export declare class Uri {
  static file(path: string): Uri;
  static from(parts: { scheme: string; path?: string; query?: string }): Uri;
  readonly scheme: string;
  readonly fsPath: string;
  readonly query: string;
  toString(): string;
}
export declare class ThemeColor {
  constructor(id: string);
}
export declare class ThemeIcon {
  constructor(id: string, color?: ThemeColor);
}

export declare enum TreeItemCollapsibleState {
  None = 0,
  Collapsed = 1,
  Expanded = 2,
}
export interface TreeItem {
  id?: string;
  label?: string;
  description?: string;
  tooltip?: string;
  iconPath?: ThemeIcon;
  contextValue?: string;
  collapsibleState?: TreeItemCollapsibleState;
  command?: { command: string; title: string; arguments?: unknown[] };
}
export interface TreeDataProvider<T> {
  onDidChangeTreeData?: Event<undefined>;
  getTreeItem(element: T): TreeItem;
  getChildren(element?: T): T[];
}
export interface TreeView<_T> extends Disposable {
  badge?: { value: number; tooltip: string };
  readonly onDidChangeVisibility: Event<{ readonly visible: boolean }>;
}

export interface FileDecoration {
  badge?: string;
  tooltip?: string;
  color?: ThemeColor;
}
export interface FileDecorationProvider {
  onDidChangeFileDecorations?: Event<undefined>;
  provideFileDecoration(uri: Uri): FileDecoration | undefined;
}

export interface TextDocument {
  readonly uri: Uri;
}
export interface TextDocumentContentProvider {
  onDidChange?: Event<Uri>;
  provideTextDocumentContent(uri: Uri): string;
}
export interface OutputChannel extends Disposable {
  append(text: string): void;
  clear(): void;
  show(preserveFocus?: boolean): void;
}

export declare class Range {
  constructor(startLine: number, startCharacter: number, endLine: number, endCharacter: number);
  readonly end: { readonly line: number };
}
export declare enum CommentMode {
  Editing = 0,
  Preview = 1,
}
export declare enum CommentThreadCollapsibleState {
  Collapsed = 0,
  Expanded = 1,
}
export interface Comment {
  body: string;
  mode: CommentMode;
  author: { name: string };
  label?: string;
  contextValue?: string;
}
export interface CommentThread extends Disposable {
  readonly uri: Uri;
  range: Range | undefined;
  comments: readonly Comment[];
  collapsibleState: CommentThreadCollapsibleState;
  canReply: boolean;
  label?: string;
}
export interface CommentReply {
  thread: CommentThread;
  text: string;
}
export interface CommentController extends Disposable {
  options?: { prompt?: string; placeHolder?: string };
  commentingRangeProvider?: { provideCommentingRanges(document: TextDocument): Range[] };
  createCommentThread(uri: Uri, range: Range, comments: readonly Comment[]): CommentThread;
}
export declare const comments: {
  createCommentController(id: string, label: string): CommentController;
};

export declare class TabInputText {
  readonly uri: Uri;
}
export interface Tab {
  readonly input: unknown;
}
export interface TabGroup {
  readonly activeTab: Tab | undefined;
  readonly tabs: readonly Tab[];
}
export interface TabGroups {
  readonly all: readonly TabGroup[];
  readonly activeTabGroup: TabGroup;
  readonly onDidChangeTabs: Event<unknown>;
  readonly onDidChangeTabGroups: Event<unknown>;
  close(tabs: readonly Tab[]): PromiseLike<boolean>;
}

export declare enum StatusBarAlignment {
  Left = 1,
  Right = 2,
}
export interface StatusBarItem extends Disposable {
  text: string;
  command: string | undefined;
  show(): void;
  hide(): void;
}
export interface InputBoxOptions {
  title?: string;
  prompt?: string;
  placeHolder?: string;
  value?: string;
  ignoreFocusOut?: boolean;
}

export declare enum ProgressLocation {
  Window = 10,
  Notification = 15,
}
export interface CancellationToken {
  readonly onCancellationRequested: Event<unknown>;
}
export interface QuickPickItem {
  label: string;
  description?: string;
  detail?: string;
}

interface ShowMessage {
  <T extends string>(message: string, ...items: T[]): PromiseLike<T | undefined>;
  <T extends string>(
    message: string,
    options: { modal?: boolean; detail?: string },
    ...items: T[]
  ): PromiseLike<T | undefined>;
}

export declare const window: {
  readonly state: { readonly focused: boolean };
  readonly onDidChangeWindowState: Event<{ readonly focused: boolean }>;
  showInformationMessage: ShowMessage;
  showWarningMessage: ShowMessage;
  showErrorMessage: ShowMessage;
  showQuickPick<T extends QuickPickItem>(items: T[], options: { placeHolder: string }): PromiseLike<T | undefined>;
  readonly tabGroups: TabGroups;
  showInputBox(options: InputBoxOptions): PromiseLike<string | undefined>;
  createStatusBarItem(id: string, alignment: StatusBarAlignment, priority: number): StatusBarItem;
  showTextDocument(uri: Uri, options: { preview: boolean }): PromiseLike<unknown>;
  createOutputChannel(name: string): OutputChannel;
  createTreeView<T>(id: string, options: { treeDataProvider: TreeDataProvider<T> }): TreeView<T>;
  registerFileDecorationProvider(provider: FileDecorationProvider): Disposable;
  withProgress<R>(
    options: { location: ProgressLocation; title: string; cancellable?: boolean },
    task: (progress: unknown, token: CancellationToken) => PromiseLike<R>,
  ): PromiseLike<R>;
};

export declare const workspace: {
  readonly isTrusted: boolean;
  readonly workspaceFolders: readonly { readonly uri: Uri }[] | undefined;
  readonly onDidGrantWorkspaceTrust: Event<void>;
  readonly onDidChangeWorkspaceFolders: Event<unknown>;
  readonly onDidChangeConfiguration: Event<{ affectsConfiguration(section: string): boolean }>;
  readonly onDidSaveTextDocument: Event<TextDocument>;
  readonly onDidCloseTextDocument: Event<TextDocument>;
  readonly onDidCreateFiles: Event<unknown>;
  readonly onDidDeleteFiles: Event<unknown>;
  readonly onDidRenameFiles: Event<unknown>;
  getConfiguration(section: string): { inspect<T>(key: string): { globalValue?: T } | undefined };
  registerTextDocumentContentProvider(scheme: string, provider: TextDocumentContentProvider): Disposable;
};

export declare const commands: {
  registerCommand(id: string, run: (...args: unknown[]) => unknown): Disposable;
  executeCommand(id: string, ...args: unknown[]): PromiseLike<unknown>;
};
